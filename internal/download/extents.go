package download

import (
	"slices"
	"sort"
)

// extent is the bytes of a file from Start up to, and without, End.
type extent struct {
	Start int64 `json:"start"`
	End   int64 `json:"end"`
}

func (e extent) size() int64 { return e.End - e.Start }

// extents is a set of bytes: in order, and no two touching.
type extents []extent

func (s *extents) add(e extent) {
	if e.size() <= 0 {
		return
	}
	first := 0
	for first < len(*s) && (*s)[first].End < e.Start {
		first++
	}
	last := first
	for ; last < len(*s) && (*s)[last].Start <= e.End; last++ {
		e = extent{min(e.Start, (*s)[last].Start), max(e.End, (*s)[last].End)}
	}
	*s = slices.Replace(*s, first, last, e)
}

func (s extents) size() (total int64) {
	for _, e := range s {
		total += e.size()
	}
	return total
}

// prefix returns how many bytes there are from the start of the file with no gap.
func (s extents) prefix() int64 {
	if len(s) == 0 || s[0].Start != 0 {
		return 0
	}
	return s[0].End
}

// missing returns the bytes below size that are not in the set.
func (s extents) missing(size int64) extents {
	var gaps extents
	var from int64
	for _, e := range s {
		gaps.add(extent{from, min(e.Start, size)})
		from = e.End
	}
	gaps.add(extent{from, size})
	return gaps
}

// valid reports whether the set is well formed and ends within size.
func (s extents) valid(size int64) bool {
	end := int64(-1)
	for _, e := range s {
		if e.Start <= end || e.End <= e.Start {
			return false
		}
		end = e.End
	}
	return end <= size
}

// intersect returns the bytes that are in both. Its size is 0 or less if there are none.
func (e extent) intersect(other extent) extent {
	return extent{max(e.Start, other.Start), min(e.End, other.End)}
}

// firstEndingAfter returns the index of the first extent with bytes at or beyond offset.
func (s extents) firstEndingAfter(offset int64) int {
	return sort.Search(len(s), func(i int) bool { return s[i].End > offset })
}

// firstWithin returns the first stretch of the set that lies in e. Its size is 0 or less if there is none.
func (s extents) firstWithin(e extent) extent {
	i := s.firstEndingAfter(e.Start)
	if i == len(s) {
		return extent{}
	}
	return s[i].intersect(e)
}

func (s extents) contains(e extent) bool { return s.firstWithin(e) == e }

// remove takes out bytes that are all in the set.
func (s *extents) remove(e extent) {
	i := s.firstEndingAfter(e.Start)
	around := (*s)[i]
	*s = slices.Delete(*s, i, i+1)
	s.add(extent{around.Start, e.Start})
	s.add(extent{e.End, around.End})
}
