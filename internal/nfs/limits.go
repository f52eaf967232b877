//go:build linux

package nfs

import "time"

// What a client may ask of the server.
const (
	maxTransfer = 256 << 10           // bytes in one READ, WRITE or directory reply
	maxMessage  = maxTransfer + 4<<10 // bytes in one call or reply, with its headers
	maxString   = 8 << 10             // bytes in any string of a call
	maxName     = 255                 // bytes in a file's name

	maxConnections        = 16 // one more closes the connection that has been idle longest
	maxCalls              = 32 // answered at once; further calls wait in their sockets
	maxCallsPerConnection = 16 // so that one stalled connection cannot stop the others

	// transferTimeout bounds the rest of a call that has begun to arrive, and the sending of a reply.
	transferTimeout = time.Minute
)

// What the server spends on finding files by their handles.
const (
	maxDepth      = 512        // directories above a file
	maxTableSlots = 1536 << 10 // files whose directory is remembered, at 25 bytes each
	maxNameBytes  = 3 << 20    // each of the two generations of remembered names

	maxWalkEntries = 8_000_000 // directory entries that one walk of the folder reads
	maxWalkTime    = 5 * time.Minute
	maxPasses      = 4 // in one walk, while directories keep changing
	maxWalks       = 3 // for one call, while its file keeps moving

	searchTurnTimeout = 5 * time.Second // for another call's search; the client is then told to retry
	searchValidity    = time.Minute     // how long a file that a search missed counts as deleted
)
