//go:build linux

package nfs

// The procedures of NFSv3 (RFC 1813, section 3.3).
const (
	procNull = iota
	procGetattr
	procSetattr
	procLookup
	procAccess
	procReadlink
	procRead
	procWrite
	procCreate
	procMkdir
	procSymlink
	procMknod
	procRemove
	procRmdir
	procRename
	procLink
	procReaddir
	procReaddirplus
	procFsstat
	procFsinfo
	procPathconf
	procCommit
)

var nfsProcedures = []procedure{
	procNull:        {run: (*call).null},
	procGetattr:     {run: (*call).getattr},
	procSetattr:     {run: (*call).setattr, absent: 2, changes: true},
	procLookup:      {run: (*call).lookup, absent: 1},
	procAccess:      {run: (*call).access, absent: 1},
	procReadlink:    {run: (*call).readlink, absent: 1},
	procRead:        {run: (*call).read, absent: 1},
	procWrite:       {run: (*call).write, absent: 2, changes: true},
	procCreate:      {run: (*call).create, absent: 2, changes: true},
	procMkdir:       {run: (*call).mkdir, absent: 2, changes: true},
	procSymlink:     {run: (*call).symlink, absent: 2, changes: true},
	procMknod:       {run: (*call).mknod, absent: 2, changes: true},
	procRemove:      {run: (*call).remove, absent: 2, changes: true},
	procRmdir:       {run: (*call).rmdir, absent: 2, changes: true},
	procRename:      {run: (*call).rename, absent: 4, changes: true},
	procLink:        {run: (*call).link, absent: 3, changes: true},
	procReaddir:     {run: (*call).readdir, absent: 1},
	procReaddirplus: {run: (*call).readdirplus, absent: 1},
	procFsstat:      {run: (*call).fsstat, absent: 1},
	procFsinfo:      {run: (*call).fsinfo, absent: 1},
	procPathconf:    {run: (*call).pathconf, absent: 1},
	procCommit:      {run: (*call).commit, absent: 2, changes: true},
}

// The procedures of MOUNT (RFC 1813, section 5.2).
const (
	procMount = iota + 1
	procDump
	procUnmount
	procUnmountAll
	procExport
)

var mountProcedures = []procedure{
	procNull:       {run: (*call).null},
	procMount:      {run: (*call).mount},
	procDump:       {run: (*call).dump},
	procUnmount:    {run: (*call).null},
	procUnmountAll: {run: (*call).null},
	procExport:     {run: (*call).export},
}

func (*call) null() error { return nil }
