package guest

import (
	"fmt"

	"cocoon-macos/internal/size"
)

// maxReply is far above what any program that we ask prints.
const maxReply = size.MiB

// replyBuffer holds all that a guest's program prints, which could be endless.
type replyBuffer struct{ text []byte }

func (b *replyBuffer) Write(p []byte) (int, error) {
	if int64(len(b.text)+len(p)) > maxReply {
		return 0, fmt.Errorf("the guest's answer is over %s", size.Format(maxReply))
	}
	b.text = append(b.text, p...)
	return len(p), nil
}

func (b *replyBuffer) String() string { return string(b.text) }
