package ocr

import (
	"bytes"
	"context"
	"fmt"
	"image"
	"io"
	"strings"

	"cocoon-macos/internal/process"
)

// Available returns nil if Tesseract is installed, and otherwise says how to install it.
func Available() error {
	if _, err := process.Tesseract.Find(); err != nil {
		return fmt.Errorf("cannot read the screen's text: %w", err)
	}
	return nil
}

// recognize has Tesseract read a sheet of black lines on white.
func recognize(ctx context.Context, sheet *image.Gray) ([]Word, error) {
	const oneBlockOfText = "6"
	cmd, err := process.Tesseract.Command(ctx, "stdin", "stdout", "-l", "eng", "--psm", oneBlockOfText, "--dpi", "300",
		"-c", "tessedit_do_invert=0", "-c", "tessedit_create_tsv=1")
	if err != nil {
		return nil, err
	}
	// Tesseract's threads spin while they wait, and are slower than one thread on a busy host.
	cmd.Env = append(process.Environ(), "OMP_THREAD_LIMIT=1")
	pgmHeader := fmt.Sprintf("P5\n%d %d\n255\n", sheet.Rect.Dx(), sheet.Rect.Dy())
	cmd.Stdin = io.MultiReader(strings.NewReader(pgmHeader), bytes.NewReader(sheet.Pix))
	table, err := process.Output(ctx, cmd)
	if err != nil {
		return nil, fmt.Errorf("tesseract failed: %w", err)
	}
	return parseWords(string(table))
}

// parseWords reads Tesseract's TSV. Its rows of level 5 are words, and the others are lines, blocks and the header.
func parseWords(table string) ([]Word, error) {
	const boxColumn, textColumn = 6, 11
	var words []Word
	for row := range strings.Lines(table) {
		cells := strings.Split(row, "\t")
		if cells[0] != "5" {
			continue
		}
		if len(cells) <= textColumn {
			return nil, fmt.Errorf("tesseract printed a row that is cut short: %.80q", row)
		}
		word := Word{Text: strings.TrimSpace(cells[textColumn])}
		var confidence float64
		numbers := strings.Join(cells[boxColumn:textColumn], " ")
		if _, err := fmt.Sscan(numbers, &word.Box.X, &word.Box.Y, &word.Box.Width, &word.Box.Height, &confidence); err != nil {
			return nil, fmt.Errorf("tesseract printed the row %.80q: %w", row, err)
		}
		word.Confidence = int(confidence)
		if word.Text != "" {
			words = append(words, word)
		}
	}
	return words, nil
}
