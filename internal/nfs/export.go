package nfs

import "fmt"

const exportFormat = "/owner/%d/%d"

// ExportPath is the path to mount so that every file appears to belong to one user of the client.
// The owner travels in the handles, so the server need not know it beforehand or after a restart.
func ExportPath(uid, gid uint32) string {
	return fmt.Sprintf(exportFormat, uid, gid)
}
