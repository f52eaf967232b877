package opencore

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"math/big"
	"net"
	"regexp"
	"strings"
	"sync"

	"cocoon-macos/internal/fault"
)

// DefaultModel is the Mac that the published images are known to boot as.
const DefaultModel = "iMac19,1"

// Identity is what a VM tells macOS about itself. It is well-formed, which does
// not mean that Apple's services accept it.
type Identity struct {
	Model  string `json:"model" jsonschema:"the Mac model, such as iMac19,1"`
	Serial string `json:"serial" jsonschema:"the Mac's serial number"`
	MLB    string `json:"mlb" jsonschema:"the logic board's serial number"`
	UUID   string `json:"uuid" jsonschema:"the system's UUID"`
	ROM    string `json:"rom" jsonschema:"12 hex digits, which are the NIC's MAC"`
}

// model is how one Mac's serials are made, after OpenCorePkg's macserial.
type model struct {
	name, location      string
	firstYear, lastYear int
	codes               []string
	board               string
}

func models() []model {
	return []model{
		{DefaultModel, "C02", 2019, 2020, []string{"JV3Q", "JV3P", "JV40"}, "LNV9"},
		{"iMac20,1", "C02", 2020, 2022, []string{"PN5T", "PN5Y", "PN5X"}, "PHC1"},
		{"iMacPro1,1", "C02", 2017, 2021, []string{"HX87", "HX8F", "JL53"}, "JG36"},
		{"MacPro7,1", "F5K", 2019, 2023, []string{"P7QM", "PLXV", "PLXW"}, "K3F7"},
	}
}

// Models returns the names that ParseModel accepts.
func Models() (names []string) {
	for _, m := range models() {
		names = append(names, m.name)
	}
	return names
}

func findModel(name string) (model, error) {
	for _, m := range models() {
		if strings.EqualFold(m.name, strings.TrimSpace(name)) {
			return m, nil
		}
	}
	return model{}, fault.Invalid.Errorf("the model %q is unknown; choose one of %s", name, strings.Join(Models(), " "))
}

// ParseModel returns the name of a model that NewIdentity knows, as Apple writes it.
func ParseModel(name string) (string, error) {
	m, err := findModel(name)
	return m.name, err
}

const (
	base34      = "0123456789ABCDEFGHJKLMNPQRSTUVWXYZ"
	yearLetters = "CDFGHJKLMNPQRSTVWXYZ" // two a year
	weekLetters = "123456789CDFGHJKLMNPQRTVWXY"
	lines       = 3400 // production line numbers that a serial can hold
)

// NewIdentity returns a random identity. A model has only about a million serials, so
// the caller must ask again if another VM has this one.
func NewIdentity(name string) (Identity, error) {
	m, err := findModel(name)
	if err != nil {
		return Identity{}, err
	}
	year := m.firstYear + randomInt(m.lastYear-m.firstYear+1)
	week := 1 + randomInt(52)
	item := pick("200", "600", "403", "306", "501") + pick("GU", "4N", "J9", "QX", "CD")
	var uuid [16]byte
	var mac [6]byte
	_, _ = rand.Read(uuid[:]) // never fails
	_, _ = rand.Read(mac[:])
	uuid[6], uuid[8] = uuid[6]&0x0f|0x40, uuid[8]&0x3f|0x80 // version 4
	mac[0] = mac[0]&0xfc | 0x02                             // unicast, locally administered
	return Identity{
		Model:  m.name,
		Serial: m.serial(year, week, randomInt(lines), pick(m.codes...)),
		MLB:    m.mlb(year, week, item, base34[randomInt(len(base34))]),
		UUID:   fmt.Sprintf("%X-%X-%X-%X-%X", uuid[:4], uuid[4:6], uuid[6:8], uuid[8:10], uuid[10:]),
		ROM:    hex.EncodeToString(mac[:]),
	}, nil
}

var identityPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[0-9A-Z]{12} [0-9A-Z]{17} [0-9A-F]{8}(-[0-9A-F]{4}){3}-[0-9A-F]{12}$`)
})

// Check refuses an identity from elsewhere that does not have the form of NewIdentity's.
func (id Identity) Check() error {
	if model, err := ParseModel(id.Model); err != nil || model != id.Model {
		return fault.Invalid.Errorf("its identity has the unknown model %.40q", id.Model)
	}
	if !identityPattern().MatchString(id.Serial + " " + id.MLB + " " + id.UUID) {
		return fault.Invalid.Errorf("its identity has a malformed serial number or UUID")
	}
	const multicast = 1
	if mac := id.MAC(); mac == nil || mac[0]&multicast != 0 {
		return fault.Invalid.Errorf("its identity has %.40q for a MAC", id.ROM)
	}
	return nil
}

// MAC returns the address of the VM's network card, or nil if ROM is damaged.
func (id Identity) MAC() net.HardwareAddr {
	mac, err := hex.DecodeString(id.ROM)
	if err != nil || len(mac) != 6 {
		return nil
	}
	return mac
}

func (m model) serial(year, week, line int, code string) string {
	half := (week - 1) / 26
	// The line's three digits are worth 68, 34 and 1.
	high := max(0, (line-1088)/68)
	rest := line - 68*high
	return m.location + string([]byte{
		yearLetters[year%10*2+half], weekLetters[week-1-26*half],
		base34[high], base34[rest/34], base34[rest%34],
	}) + code
}

// mlb makes a logic board's serial of the Mac's date, a five-character item code and one arbitrary character.
func (m model) mlb(year, week int, item string, free byte) string {
	switch {
	case week == 1:
		year--
		week = 53
	case week <= 22:
		week--
	case week >= 49:
		week++
	}
	body := fmt.Sprintf("%s%d%02d%s%s%c", m.location, year%10, week, item, m.board, free)
	return body + string(base34[(34-boardSum(body)%34)%34])
}

// boardSum is the checksum of an MLB. That of a valid one is a multiple of 34.
func boardSum(mlb string) (sum int) {
	for i, digit := range mlb {
		sum += strings.IndexRune(base34, digit) * (1 + 2*(i%2))
	}
	return sum
}

func randomInt(n int) int {
	value, _ := rand.Int(rand.Reader, big.NewInt(int64(n))) // never fails
	return int(value.Int64())
}

func pick(choices ...string) string { return choices[randomInt(len(choices))] }
