// Package mockgithub is GitHub's side of a runner scale set, on loopback.
//
// The routes of the API are those that GitHub's client calls, and their behaviour is read from that client and its README.
// The real runner's protocol is private, so a script and three routes of our own stand in for it.
package mockgithub

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Route is one call of the API.
type Route string

const (
	sets   = "/actions/_apis/runtime/runnerscalesets"
	agents = "/actions/_apis/distributedtask/pools/0/agents"
)

// The routes.
const (
	AppToken          Route = "POST /api/v3/app/installations/{installation}/access_tokens"
	RepositoryToken   Route = "POST /api/v3/repos/acme/app/actions/runners/registration-token"
	OrganisationToken Route = "POST /api/v3/orgs/acme/actions/runners/registration-token"
	AdminToken        Route = "POST /api/v3/actions/runner-registration"
	FindGroup         Route = "GET /actions/_apis/runtime/runnergroups/"
	FindSet           Route = "GET " + sets
	CreateSet         Route = "POST " + sets
	DeleteSet         Route = "DELETE " + sets + "/{set}"
	OpenSession       Route = "POST " + sets + "/{set}/sessions"
	RenewSession      Route = "PATCH " + sets + "/{set}/sessions/{session}"
	CloseSession      Route = "DELETE " + sets + "/{set}/sessions/{session}"
	Poll              Route = "GET /queue"
	Acknowledge       Route = "DELETE /queue/{message}"
	Acquire           Route = "POST " + sets + "/{set}/acquirejobs"
	Register          Route = "POST " + sets + "/{set}/generatejitconfig"
	FindRunner        Route = "GET " + agents
	RemoveRunner      Route = "DELETE " + agents + "/{runner}"
	LatestRelease     Route = "GET /releases/latest"
	Download          Route = "GET /releases/download"
)

// Server knows the organisation acme, its repository app, and at most one scale set.
type Server struct {
	URL  string
	Port string
	// Offer makes each job wait until it is acquired. Set it before the first request, like Latency.
	Offer bool
	// Latency delays every call of the API but a poll.
	Latency time.Duration

	tb testing.TB

	mu      sync.Mutex
	changed chan struct{} // closed and replaced at each change
	closing bool
	serial  int
	faults  map[Route][]Fault
	calls   map[Route]int
	accounts
	scaleSet
	runners []*runner
	jobs    []*Job
	release release
}

// New starts a server, which ends with the test.
func New(tb testing.TB) *Server {
	s := &Server{tb: tb, changed: make(chan struct{}), faults: map[Route][]Fault{}, calls: map[Route]int{}}
	s.token = Token
	mux := http.NewServeMux()
	for route, handle := range map[Route]handler{
		AppToken: s.appToken, RepositoryToken: s.registrationToken, OrganisationToken: s.registrationToken, AdminToken: s.adminToken,
		FindGroup: s.asAdmin(s.findGroup), FindSet: s.asAdmin(s.findSet), CreateSet: s.asAdmin(s.createSet), DeleteSet: s.asAdmin(s.deleteSet),
		OpenSession: s.asAdmin(s.openSession), RenewSession: s.asAdmin(s.renewSession), CloseSession: s.asAdmin(s.closeSession),
		Poll: s.inSession(s.poll), Acknowledge: s.inSession(s.acknowledge), Acquire: s.inSession(s.acquire),
		Register: s.asAdmin(s.register), FindRunner: s.asAdmin(s.findRunner), RemoveRunner: s.asAdmin(s.removeRunner),
		LatestRelease: s.latestRelease, Download: s.download,
		"GET /runner/{secret}/job": s.takeJob, "GET /runner/{secret}/hold": s.holdJob, "POST /runner/{secret}/done/{code}": s.endJob,
	} {
		mux.HandleFunc(string(route), func(w http.ResponseWriter, r *http.Request) { s.serve(route, handle, w, r) })
	}
	server := httptest.NewServer(mux)
	s.URL = server.URL
	s.Port = server.URL[strings.LastIndex(server.URL, ":")+1:]
	tb.Cleanup(func() {
		s.change(func() { s.closing = true })
		server.Close()
	})
	return s
}

// answer is a response. A []byte is sent as it is, and any other body as JSON.
type answer struct {
	status int
	body   any
}

// handler runs under the server's lock.
type handler func(*http.Request) answer

func refusal(status int, exception string) answer {
	return answer{status, map[string]string{"typeName": exception, "message": exception}}
}

// Fault spoils one call.
type Fault struct {
	Status int    // with none, the call takes effect and its connection is cut
	Body   string // sent as it is
}

// Spoil gives the next calls of a route one fault each.
func (s *Server) Spoil(route Route, faults ...Fault) {
	s.change(func() { s.faults[route] = append(s.faults[route], faults...) })
}

// Unspoiled lists the routes that still have a fault to come.
func (s *Server) Unspoiled() (routes []Route) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for route, faults := range s.faults {
		if len(faults) > 0 {
			routes = append(routes, route)
		}
	}
	return routes
}

// Calls counts the calls of a route.
func (s *Server) Calls(route Route) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls[route]
}

func (s *Server) serve(route Route, handle handler, w http.ResponseWriter, r *http.Request) {
	if route != Poll && !strings.HasPrefix(r.URL.Path, "/runner/") {
		<-time.After(s.Latency)
	}
	var reply answer
	s.change(func() { reply = s.answer(route, handle, r) })
	if reply.status == 0 {
		w.Header().Set("Content-Length", "100") // with no answer at all, Go's client would try again by itself
		w.WriteHeader(http.StatusOK)
		return
	}
	body, isRaw := reply.body.([]byte)
	if !isRaw && reply.body != nil {
		body, _ = json.Marshal(reply.body)
		w.Header().Set("Content-Type", "application/json")
	}
	w.WriteHeader(reply.status)
	_, _ = w.Write(body)
}

func (s *Server) answer(route Route, handle handler, r *http.Request) answer {
	s.calls[route]++
	if len(s.faults[route]) == 0 {
		return handle(r)
	}
	fault := s.faults[route][0]
	s.faults[route] = slices.Delete(s.faults[route], 0, 1)
	if fault.Status == 0 {
		handle(r)
	}
	return answer{fault.Status, []byte(fault.Body)}
}

func (s *Server) change(apply func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	apply()
	s.announce()
}

// announce wakes every request that waits.
func (s *Server) announce() {
	s.dispatch()
	close(s.changed)
	s.changed = make(chan struct{})
}

// await releases the lock until the condition holds. It returns false if the request or the server ends first.
func (s *Server) await(r *http.Request, holds func() bool) bool {
	s.announce()
	for !holds() {
		if s.closing || r.Context().Err() != nil {
			return false
		}
		changed := s.changed
		s.mu.Unlock()
		select {
		case <-changed:
		case <-r.Context().Done():
		}
		s.mu.Lock()
	}
	return true
}

func (s *Server) nextID() int {
	s.serial++
	return s.serial
}

func decode[T any](s *Server, r *http.Request) (value T) {
	if err := json.NewDecoder(r.Body).Decode(&value); err != nil && r.Context().Err() == nil {
		s.tb.Errorf("%s %s has a bad body: %v", r.Method, r.URL, err)
	}
	return value
}

func list[T any](items ...T) answer {
	return answer{http.StatusOK, struct {
		Count int `json:"count"`
		Value []T `json:"value"`
	}{len(items), items}}
}
