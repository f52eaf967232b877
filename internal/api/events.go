package api

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"sync"

	"cocoon-macos/internal/engine/filter"
	"cocoon-macos/internal/engine/watch"
	"cocoon-macos/internal/wait"
)

// changeEvent is the data of one server-sent event.
type changeEvent = watch.Event

func (s *Server) followEvents(c *call, in filterQuery) error {
	wanted, err := filter.Events().Parse(in.Filter)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(c.ctx)
	var heartbeat sync.WaitGroup
	defer heartbeat.Wait()
	defer stop()
	heartbeat.Go(func() {
		for wait.Sleep(ctx, heartbeatInterval) == nil {
			if _, err := c.Write([]byte(":\n\n")); err != nil {
				stop()
			}
		}
	})
	return s.watcher.Follow(ctx, wanted.Matches, func(events []changeEvent) error { return writeEvents(c, events) })
}

func writeEvents(c *call, events []changeEvent) error {
	if len(events) == 0 {
		return nil
	}
	var text bytes.Buffer
	for _, e := range events {
		data, err := json.Marshal(e)
		if err != nil {
			return err
		}
		fmt.Fprintf(&text, "event: %s\ndata: %s\n\n", e.Type, data)
	}
	_, err := c.Write(text.Bytes())
	return err
}
