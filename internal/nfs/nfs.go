// Package nfs serves one folder by NFSv3 (RFC 1813) to a client that it does not trust. The MOUNT
// protocol is answered on the same stream, so there is no portmapper.
//
// XDR and RPC are written here. The Go libraries for XDR decode by reflection and copy each
// payload, and the servers built on them answer one call at a time. NFSv3 needs only integers and
// byte strings, which are read in place from a buffer of fixed size.
//
// It opens files below the [os.Root] with openat2 and O_PATH, not with the Root's methods, which
// follow links inside the folder.
//
// The server needs Linux 5.8 and /proc, but no capability.
package nfs

import "os"

// Share is a folder and the terms on which it is served.
//
// A client that mounts "/" sees each file as owned by the user who asks. Clients keep one cache of
// attributes for all their users, so a call by root then changes the owner that the others see.
// Mounting [ExportPath] avoids that.
type Share struct {
	// Root is the folder. It confines every operation.
	Root *os.Root
	// ID is the same across restarts of the server for one mount. It signs the handles and makes
	// the fsid. The client is never told it.
	ID string
	// Name, if it is set, is a folder that every mounted path begins with, as in /NAME/owner/501/20.
	Name     string
	ReadOnly bool
}
