package mockgithub

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/actions/scaleset"
)

const (
	// Group is the runner group that there is besides the default one.
	Group = "Macs & more"
	// GroupID is its number.
	GroupID = 7

	// pollTime is how long a poll is held. GitHub's is 50 seconds.
	pollTime = time.Second
)

type scaleSet struct {
	set          *scaleset.RunnerScaleSet
	session      string
	sessionToken string
	capacity     int // as the latest poll has stated it
	messages     []message
}

type message struct {
	ID         int                               `json:"messageId"`
	Type       string                            `json:"messageType"`
	Body       string                            `json:"body"`
	Statistics *scaleset.RunnerScaleSetStatistic `json:"statistics"`
}

// State is what a test can see of the server.
type State struct {
	Set        *scaleset.RunnerScaleSet // nil if there is none
	HasSession bool
	Capacity   int
	Unread     int      // messages
	Registered []string // the runners' names, oldest first
	Idle       []string // those that wait for a job
}

// State returns the present state.
func (s *Server) State() State {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := State{Set: s.set, HasSession: s.session != "", Capacity: s.capacity, Unread: len(s.messages)}
	for _, r := range s.runners {
		state.Registered = append(state.Registered, r.Name)
		if r.listening && r.job == nil {
			state.Idle = append(state.Idle, r.Name)
		}
	}
	return state
}

// EndSession ends the session, as GitHub does with one that has gone silent.
func (s *Server) EndSession() { s.change(s.endSession) }

// ExpireSessionToken makes the session's owner renew it.
func (s *Server) ExpireSessionToken() { s.change(func() { s.sessionToken = rand.Text() }) }

// ForgetSet deletes the scale set, as GitHub does with one that has long been unused.
func (s *Server) ForgetSet() { s.change(func() { s.scaleSet = scaleSet{} }) }

func (s *Server) endSession() {
	s.session = ""
	s.sessionToken = ""
}

func (s *Server) isSet(id string) bool { return s.set != nil && id == strconv.Itoa(s.set.ID) }

func (s *Server) findGroup(r *http.Request) answer {
	if r.FormValue("groupName") != Group {
		return list[scaleset.RunnerGroup]()
	}
	return list(scaleset.RunnerGroup{ID: GroupID, Name: Group})
}

func (s *Server) findSet(r *http.Request) answer {
	if s.set == nil || r.FormValue("name") != s.set.Name || r.FormValue("runnerGroupId") != strconv.Itoa(s.set.RunnerGroupID) {
		return list[scaleset.RunnerScaleSet]()
	}
	return list(s.set)
}

func (s *Server) createSet(r *http.Request) answer {
	if s.set != nil {
		return refusal(http.StatusBadRequest, "RunnerScaleSetExistsException")
	}
	s.set = new(decode[scaleset.RunnerScaleSet](s, r))
	s.set.ID = s.nextID()
	return answer{http.StatusOK, s.set}
}

func (s *Server) deleteSet(*http.Request) answer {
	s.scaleSet = scaleSet{}
	return answer{status: http.StatusNoContent}
}

func (s *Server) openSession(*http.Request) answer {
	if s.session != "" {
		return refusal(http.StatusConflict, "RunnerScaleSetSessionConflictException")
	}
	s.session = fmt.Sprintf("00000000-0000-4000-8000-%012d", s.nextID())
	return s.describeSession()
}

func (s *Server) renewSession(r *http.Request) answer {
	if r.PathValue("session") != s.session {
		return refusal(http.StatusBadRequest, "RunnerScaleSetSessionExpiredException")
	}
	return s.describeSession()
}

func (s *Server) describeSession() answer {
	s.sessionToken = rand.Text()
	session := scaleset.RunnerScaleSetSession{MessageQueueURL: s.URL + "/queue", MessageQueueAccessToken: s.sessionToken, Statistics: s.statistics()}
	_ = session.SessionID.UnmarshalText([]byte(s.session))
	return answer{http.StatusOK, session}
}

func (s *Server) closeSession(r *http.Request) answer {
	if r.PathValue("session") != s.session {
		return refusal(http.StatusBadRequest, "RunnerScaleSetSessionExpiredException")
	}
	s.endSession()
	return answer{status: http.StatusNoContent}
}

func (s *Server) inSession(handle handler) handler {
	return func(r *http.Request) answer {
		if s.session == "" || bearer(r) != s.sessionToken {
			return refusal(http.StatusUnauthorized, "Bad credentials")
		}
		return handle(r)
	}
}

// poll returns the oldest message that has not been acknowledged.
func (s *Server) poll(r *http.Request) answer {
	s.capacity, _ = strconv.Atoi(r.Header.Get(scaleset.HeaderScaleSetMaxCapacity))
	over := false
	timer := time.AfterFunc(pollTime, func() { s.change(func() { over = true }) })
	defer timer.Stop()
	if !s.await(r, func() bool { return over || len(s.messages) > 0 }) || over {
		return answer{status: http.StatusAccepted}
	}
	return answer{http.StatusOK, s.messages[0]}
}

func (s *Server) acknowledge(r *http.Request) answer {
	s.messages = slices.DeleteFunc(s.messages, func(m message) bool { return strconv.Itoa(m.ID) == r.PathValue("message") })
	return answer{status: http.StatusNoContent}
}

// send queues a message with one piece of news, and the counts as they are now.
func send[News any](s *Server, news News) {
	body, _ := json.Marshal([]News{news})
	s.messages = append(s.messages, message{ID: s.nextID(), Type: "RunnerScaleSetJobMessages", Body: string(body), Statistics: s.statistics()})
}
