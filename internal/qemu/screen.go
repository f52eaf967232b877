package qemu

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"image"
	"io"
	"os"
)

const maxScreenSide = 16384

// Screenshot returns what the guest's display shows.
func (m *Monitor) Screenshot(ctx context.Context) (*image.RGBA, error) {
	file, err := MemoryFile("screen")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// QEMU takes only a descriptor with the access mode that it would use itself.
	forQEMU, err := os.OpenFile(fdPath(int(file.Fd())), os.O_WRONLY, 0)
	if err != nil {
		return nil, err
	}
	defer forQEMU.Close()
	type fdSet struct {
		ID int `json:"fdset-id"`
	}
	set, err := callWithFile[fdSet](ctx, m, "add-fd", none{}, forQEMU)
	if err != nil {
		return nil, err
	}
	err = do(ctx, m, "screendump", struct {
		Filename string `json:"filename"`
	}{fmt.Sprintf("/dev/fdset/%d", set.ID)})
	removeErr := do(ctx, m, "remove-fd", set) // even if the screenshot failed
	if err := errors.Join(err, removeErr); err != nil {
		return nil, err
	}
	return decodePPM(bufio.NewReader(file))
}

func decodePPM(r *bufio.Reader) (*image.RGBA, error) {
	var width, height int
	_, err := fmt.Fscanf(r, "P6\n%d %d\n255\n", &width, &height)
	if err != nil || min(width, height) < 1 || max(width, height) > maxScreenSide {
		return nil, errors.New("QEMU's screenshot is not a PPM picture of a screen")
	}
	picture := image.NewRGBA(image.Rect(0, 0, width, height))
	row := make([]byte, 3*width)
	for y := range height {
		if _, err := io.ReadFull(r, row); err != nil {
			return nil, fmt.Errorf("QEMU's screenshot is cut short: %w", err)
		}
		for x := range width {
			pixel := picture.Pix[picture.PixOffset(x, y):]
			copy(pixel, row[3*x:3*x+3])
			pixel[3] = 0xff
		}
	}
	return picture, nil
}
