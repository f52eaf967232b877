//go:build linux

package nfs

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// status is an nfsstat3.
type status uint32 //nolint:errname // the protocol's word

//nolint:errname // the protocol's word
const (
	statusOK           status = 0
	statusNotPermitted status = 1
	statusNoEntry      status = 2
	statusIO           status = 5
	statusAccess       status = 13
	statusExists       status = 17
	statusCrossDevice  status = 18
	statusNotDirectory status = 20
	statusIsDirectory  status = 21
	statusInvalid      status = 22
	statusTooBig       status = 27
	statusNoSpace      status = 28
	statusReadOnly     status = 30
	statusTooManyLinks status = 31
	statusNameTooLong  status = 63
	statusNotEmpty     status = 66
	statusQuota        status = 69
	statusStale        status = 70
	statusBadHandle    status = 10001
	statusNotInSync    status = 10002
	statusBadCookie    status = 10003
	statusNotSupported status = 10004
	statusTooSmall     status = 10005
	statusBadType      status = 10007
	statusRetryLater   status = 10008 // NFS3ERR_JUKEBOX
)

func (s status) Error() string { return fmt.Sprintf("NFS status %d", uint32(s)) }

var errnoStatuses = map[unix.Errno]status{
	unix.EPERM:        statusNotPermitted,
	unix.ENOENT:       statusNoEntry,
	unix.EACCES:       statusAccess,
	unix.EBUSY:        statusAccess,
	unix.ETXTBSY:      statusAccess,
	unix.EEXIST:       statusExists,
	unix.EXDEV:        statusCrossDevice,
	unix.ENOTDIR:      statusNotDirectory,
	unix.EISDIR:       statusIsDirectory,
	unix.EINVAL:       statusInvalid,
	unix.EFBIG:        statusTooBig,
	unix.ENOSPC:       statusNoSpace,
	unix.EROFS:        statusReadOnly,
	unix.EMLINK:       statusTooManyLinks,
	unix.ENAMETOOLONG: statusNameTooLong,
	unix.ENOTEMPTY:    statusNotEmpty,
	unix.EDQUOT:       statusQuota,
	unix.ESTALE:       statusStale,
	unix.EOPNOTSUPP:   statusNotSupported,
	unix.EAGAIN:       statusRetryLater,
	unix.EINTR:        statusRetryLater,
	unix.EMFILE:       statusRetryLater,
	unix.ENFILE:       statusRetryLater,
	unix.ENOMEM:       statusRetryLater,
}

func statusOf(err error) status {
	if err == nil {
		return statusOK
	}
	if known, ok := errors.AsType[status](err); ok {
		return known
	}
	errno, _ := errors.AsType[unix.Errno](err)
	if known, ok := errnoStatuses[errno]; ok {
		return known
	}
	return statusIO
}

func (c *call) putStatus(err error) { c.out.uint32(uint32(statusOf(err))) }
