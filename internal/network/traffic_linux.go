package network

// Traffic returns how many bytes the guest has received and sent through its TAP, since that was made.
func (a Attachment) Traffic() (received, sent int64, err error) {
	err = inNamespace(a.Netns, func() error {
		tap, err := findTap(a.Tap)
		if err != nil {
			return err
		}
		// The kernel counts from the host's side.
		received = int64(tap.Statistics.TxBytes)
		sent = int64(tap.Statistics.RxBytes)
		return nil
	})
	return received, sent, err
}
