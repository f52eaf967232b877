// Package bench measures the targets in docs/performance.md. Each is a ratio to a peer
// or a baseline in the same run, and is printed beside its target. A miss fails nothing.
package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"cocoon-macos/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// atMost prints a figure whose target is an upper bound; detail says what it was made from.
func atMost(what string, got, target float64, detail string) {
	printFigure(what, got, "<=", target, got <= target, detail)
}

// atLeast is atMost for a lower bound.
func atLeast(what string, got, target float64, detail string) {
	printFigure(what, got, ">=", target, got >= target, detail)
}

func printFigure(what string, got float64, relation string, target float64, met bool, detail string) {
	verdict := "met   "
	if !met {
		verdict = "MISSED"
	}
	fmt.Printf("%s  %-62s %8.3g  (target %s %g)  %s\n", verdict, what, got, relation, target, detail)
}

func timed(step func()) time.Duration {
	began := time.Now()
	step()
	return time.Since(began)
}

func median[T ~int64 | ~float64](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

// race takes turns at the steps, so that a change in the machine's load meets them all,
// and returns the median of what each reports.
func race(rounds int, steps ...func(round int) time.Duration) []time.Duration {
	times := make([][]time.Duration, len(steps))
	for round := range rounds {
		for i, step := range steps {
			times[i] = append(times[i], step(round))
		}
	}
	medians := make([]time.Duration, len(steps))
	for i := range times {
		medians[i] = median(times[i])
	}
	return medians
}

// ratio returns a/b, and words for both.
func ratio(a, b time.Duration) (float64, string) {
	const precision = 100 * time.Microsecond
	return float64(a) / float64(b), fmt.Sprintf("%s against %s", a.Round(precision), b.Round(precision))
}
