package supervisor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"syscall"
	"time"

	"cocoon-macos/internal/lazy"
	"cocoon-macos/internal/qemu"
	"cocoon-macos/internal/wait"
)

// The pause before a dead fetcher is replaced doubles from the first to the last, while each dies soon.
const (
	firstFetcherPause = 20 * time.Millisecond
	lastFetcherPause  = 5 * time.Second
)

// Download is a layer that QEMU was started to read from a fetcher.
type Download struct {
	Key   lazy.Key   `json:"key"`
	Drive qemu.Drive `json:"drive"`
	File  string     `json:"file"` // among the drive's
}

// watchedDownload is a Download with what the supervisor knows of it.
type watchedDownload struct {
	Download
	origins []lazy.Origin // with their logins, for the next fetcher
	stalled atomic.Bool   // a read has failed and its data is still missing, or there is no fetcher
}

// keepDownloads watches each download until QEMU has its file, or ctx ends.
func (s *supervisor) keepDownloads(ctx context.Context) {
	for _, download := range s.run.Downloads {
		watched := &watchedDownload{Download: download}
		s.downloads = append(s.downloads, watched)
		s.tasks.Go(func() { s.keepDownload(ctx, watched) })
	}
}

func (s *supervisor) keepDownload(ctx context.Context, download *watchedDownload) {
	defer download.stalled.Store(false)
	for pause := firstFetcherPause; ; pause = min(2*pause, lastFetcherPause) {
		if failure := s.fetchers.Failure(download.Key); failure != "" {
			s.stopForDownload(failure)
			return
		}
		began := time.Now()
		err := s.followFetcher(ctx, download)
		if err == nil || ctx.Err() != nil {
			return
		}
		download.stalled.Store(true)
		slog.Warn(err.Error())
		if time.Since(began) > lastFetcherPause {
			pause = firstFetcherPause
		}
		if wait.Sleep(ctx, pause) != nil {
			return
		}
	}
}

// followFetcher returns nil once the layer is stored and QEMU reads it from its file, or it has failed and QEMU has ended.
func (s *supervisor) followFetcher(ctx context.Context, download *watchedDownload) error {
	conn, err := s.fetchers.Connect(ctx, download.Key, lazy.Offer{Origins: download.origins, Guest: s.qemu.ID})
	if errors.Is(err, lazy.ErrEnded) {
		return s.switchToFile(ctx, download)
	}
	if err != nil {
		return err
	}
	defer conn.Close()
	download.origins = conn.Origins
	for !conn.Status.Finished {
		if conn.Status.Failure != "" {
			s.stopForDownload(conn.Status.Failure)
			return nil
		}
		download.stalled.Store(conn.Status.Stalled)
		if conn.Next(ctx) != nil {
			return errors.New("the fetcher of the image has ended")
		}
	}
	return s.switchToFile(ctx, download)
}

func (s *supervisor) switchToFile(ctx context.Context, download *watchedDownload) error {
	if err := s.qemu.Monitor.SwitchToFile(ctx, download.Drive, download.File, s.run.IOUring); err != nil {
		return fmt.Errorf("cannot move the guest to the downloaded layer: %w", err)
	}
	slog.Info("the guest now reads " + download.File + " from this host")
	return nil
}

// stopForDownload cuts the power of a guest whose disk is not what its image promised.
func (s *supervisor) stopForDownload(failure string) {
	const flushGrace = 2 * time.Second // QEMU would first wait for reads that can never end
	s.downloadFailure.Store(&failure)
	_ = s.qemu.ID.Signal(syscall.SIGTERM)
	_ = s.qemu.ID.WaitOrKill(context.Background(), flushGrace)
}
