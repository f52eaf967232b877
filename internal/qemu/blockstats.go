package qemu

import "context"

// DiskTraffic returns how many bytes the guest has read from all its drives, and written to them, since QEMU started.
func (m *Monitor) DiskTraffic(ctx context.Context) (read, written int64, err error) {
	drives, err := call[[]struct {
		Stats struct {
			Read    int64 `json:"rd_bytes"`
			Written int64 `json:"wr_bytes"`
		} `json:"stats"`
	}](ctx, m, "query-blockstats", none{})
	for _, drive := range drives {
		read += drive.Stats.Read
		written += drive.Stats.Written
	}
	return read, written, err
}
