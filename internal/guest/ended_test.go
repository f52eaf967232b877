package guest

import (
	"context"
	"errors"
	"io"
	"testing"
)

func TestACommandEndsWithItsVMAndSaysWhy(t *testing.T) {
	crashed := errors.New("it crashed")
	for name, afterEnd := range map[string]func(){
		"the connection goes silent": func() { <-t.Context().Done() },
		"the connection is reset":    func() {},
	} {
		ended := make(chan struct{})
		target := fakeGuest{passwordIs("secret"), func(string, io.Writer) int {
			close(ended)
			afterEnd()
			return -1
		}}.start(t)
		target.AwaitEnd = func(ctx context.Context) error {
			select {
			case <-ended:
				return crashed
			case <-ctx.Done():
				return nil
			}
		}
		client, err := Connect(t.Context(), target)
		check(t, err)
		if _, err := client.Exec(t.Context(), Command{Args: []string{"make"}}); !errors.Is(err, crashed) {
			t.Errorf("when %s, the error is %v", name, err)
		}
	}
}
