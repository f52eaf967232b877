package download

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"cocoon-macos/internal/state"
)

// This file looks at a staging folder from outside, without its lock.

// Arrived returns how many bytes the staging folder named key has.
func Arrived(dir state.Dir, key string) int64 {
	j, _ := readJournal(filepath.Join(dir.Partial(), key)) // without one, nothing has arrived
	return j.Written.size()
}

// WrongChunks counts the chunks in the staging folder named key that have arrived, and do not match the index.
func WrongChunks(ctx context.Context, dir state.Dir, key string, index Index) (count int, err error) {
	staged := staging{folder: filepath.Join(dir.Partial(), key)}
	_, count, err = staged.checkChunks(ctx, index, staged.written(version{Size: index.Size}))
	return count, err
}

// checkChunks reads those chunks of the data file that lie within some extents. It returns the right ones, and counts the others.
func (s *staging) checkChunks(ctx context.Context, index Index, within extents) (right extents, wrong int, err error) {
	data, err := os.Open(s.dataPath())
	if errors.Is(err, os.ErrNotExist) {
		return nil, 0, nil
	}
	if err != nil {
		return nil, 0, err
	}
	defer data.Close()
	for chunk := 0; chunk < index.Chunks() && ctx.Err() == nil; chunk++ {
		if !within.contains(index.extent(chunk)) {
			continue
		}
		matches, err := index.matches(data, chunk)
		if err != nil {
			return nil, 0, err
		}
		if matches {
			right.add(index.extent(chunk))
		} else {
			wrong++
		}
	}
	return right, wrong, context.Cause(ctx)
}

// SweepPartial removes the unfinished downloads that no process is working on, but for those whose keys are needed.
func SweepPartial(dir state.Dir, needed func(key string) bool, dryRun bool) ([]state.Garbage, error) {
	keys, err := state.Names(dir.Partial())
	var swept []state.Garbage
	for _, key := range keys {
		if needed(key) {
			continue
		}
		garbage, failure := DiscardPartial(dir, key, dryRun)
		swept = append(swept, garbage...)
		err = errors.Join(err, failure)
	}
	return swept, err
}

// DiscardPartial removes the staging folder named key, unless a process is working on it.
func DiscardPartial(dir state.Dir, key string, dryRun bool) ([]state.Garbage, error) {
	lock, err := dir.TryLock(lockPrefix + key)
	if errors.Is(err, state.ErrBusy) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer lock.Unlock()
	folder := filepath.Join(dir.Partial(), key)
	if _, err := os.Lstat(folder); errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	garbage, err := state.Discard(folder, dryRun)
	return []state.Garbage{garbage}, err
}
