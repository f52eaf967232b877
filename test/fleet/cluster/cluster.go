//go:build linux

// Package cluster runs a real Kubernetes control plane, and nodes for it, on loopback.
package cluster

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"cocoon-macos/internal/state"
	"cocoon-macos/test/harness"
)

// Cluster is etcd, an API server, a scheduler and a controller manager, with deploy/rbac.yaml applied.
type Cluster struct {
	TB testing.TB
	// Address is the API server's.
	Address string
	// Transcript, if set, gets each run of kubectl as a terminal would show it.
	Transcript io.Writer
	// Authority signs the certificates that the cluster accepts.
	Authority *Authority

	dir, adminToken, nodeToken string
	client                     *http.Client
}

// Start returns a Cluster that ends with the test. Without Kubernetes it skips, unless that is required.
func Start(tb testing.TB) *Cluster {
	tb.Helper()
	for _, program := range []string{"etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl"} {
		if _, err := exec.LookPath(program); err != nil {
			giveUp := tb.Skipf
			if os.Getenv("COCOON_MACOS_REQUIRE_KUBERNETES") != "" {
				giveUp = tb.Fatalf
			}
			giveUp("%s is not on the PATH; with micromamba installed, `make test` gets etcd, kubernetes-server and kubernetes-client from conda-forge", program)
		}
	}
	c := &Cluster{TB: tb, dir: tb.TempDir(), adminToken: state.RandomID() + state.RandomID(), Authority: NewAuthority(tb)}
	trusted := x509.NewCertPool()
	trusted.AddCert(c.Authority.certificate.Leaf)
	c.client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trusted}, ForceAttemptHTTP2: true}, Timeout: time.Minute}
	c.startAPIServer()
	admin := c.kubeconfig("admin", fmt.Sprintf(`{"token": %q}`, c.adminToken))
	common := []string{"--kubeconfig", admin, "--secure-port=0", "--leader-elect=false"}
	c.daemon("kube-scheduler", common...)
	c.daemon("kube-controller-manager", append(common, "--service-account-private-key-file=accounts.key", "--root-ca-file=ca.crt", "--flex-volume-plugin-dir=flex")...)
	c.Kubectl("apply", "-f", filepath.Join(harness.Root(tb), "deploy", "rbac.yaml"))
	c.Eventually("the node's token", func() bool {
		c.nodeToken = string(Get[corev1.Secret](c, "/api/v1/namespaces/cocoon-macos/secrets/node-token").Data["token"])
		return c.nodeToken != ""
	})
	c.awaitAccount("default")
	return c
}

func (c *Cluster) startAPIServer() {
	c.write("ca.crt", c.Authority.PEM())
	c.writePair("server", c.Authority.Issue("kube-apiserver"))
	c.writePair("accounts", c.Authority.Issue("accounts"))
	c.writePair("caller", c.Authority.Issue("kube-apiserver-kubelet-client", "system:masters"))
	c.write("tokens.csv", c.adminToken+",admin,1,system:masters\n")
	// etcd takes a socket's file name as HOST:PORT.
	const store, peer = "unix://client:1", "unix://peer:1"
	c.daemon("etcd", "--data-dir=etcd", "--listen-client-urls="+store, "--advertise-client-urls="+store,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer)
	c.Address = FreeAddress(c.TB)
	_, port, _ := net.SplitHostPort(c.Address)
	c.daemon(
		"kube-apiserver", "--etcd-servers="+store, "--bind-address=127.0.0.1", "--secure-port="+port,
		"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=127.99.0.0/24",
		"--cert-dir=.", "--tls-cert-file=server.crt", "--tls-private-key-file=server.key", "--client-ca-file=ca.crt",
		"--kubelet-client-certificate=caller.crt", "--kubelet-client-key=caller.key",
		"--token-auth-file=tokens.csv", "--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction",
		"--service-account-key-file=accounts.crt", "--service-account-signing-key-file=accounts.key", "--service-account-issuer=https://"+c.Address,
	)
	c.Eventually("the API server", func() bool { code, _ := c.request(http.MethodGet, "/readyz", nil); return code == http.StatusOK })
}

// FreeAddress returns a port of loopback that nothing listens on.
func FreeAddress(tb testing.TB) string {
	tb.Helper()
	listener := harness.Must[net.Listener](tb)(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().String()
}

// In returns the same Cluster for a subtest.
func (c *Cluster) In(tb testing.TB) *Cluster {
	sub := *c
	sub.TB = tb
	return &sub
}

func (c *Cluster) write(name, text string) string {
	c.TB.Helper()
	path := filepath.Join(c.dir, name)
	harness.Check(c.TB, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (c *Cluster) writePair(name string, pair tls.Certificate) {
	c.write(name+".crt", certificatePEM(pair))
	c.write(name+".key", keyPEM(c.TB, pair))
}

func (c *Cluster) kubeconfig(name, user string) string {
	return c.write(name+".kubeconfig", fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "current-context": "it",
		"clusters": [{"name": "it", "cluster": {"server": "https://%s", "certificate-authority": "ca.crt"}}],
		"users": [{"name": "it", "user": %s}], "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}]}`, c.Address, user))
}

func (c *Cluster) daemon(program string, args ...string) {
	cmd := exec.Command(program, args...)
	cmd.Dir = c.dir
	d := startDaemon(c.TB, cmd, filepath.Join(c.dir, program+".log"))
	c.TB.Cleanup(func() {
		if !d.running() {
			c.TB.Errorf("%s ended early:\n%s", program, d.lastLines())
		}
		d.end(os.Kill)
	})
}

// request answers 0 if the API server does not.
func (c *Cluster) request(method, path string, body io.Reader) (code int, answer []byte) {
	request := harness.Must[*http.Request](c.TB)(http.NewRequest(method, "https://"+c.Address+path, body))
	request.Header.Set("Authorization", "Bearer "+c.adminToken)
	request.Header.Set("Content-Type", "application/json")
	response, err := c.client.Do(request)
	if err != nil {
		return 0, []byte(err.Error())
	}
	defer response.Body.Close()
	return response.StatusCode, harness.Must[[]byte](c.TB)(io.ReadAll(response.Body))
}

// Get returns the object at a path of the API, or the zero T if there is none. It costs far less than kubectl.
func Get[T any](c *Cluster, path string) (object T) {
	c.TB.Helper()
	switch code, answer := c.request(http.MethodGet, path, nil); code {
	case http.StatusOK:
		harness.Check(c.TB, json.Unmarshal(answer, &object))
	case http.StatusNotFound:
	default:
		c.TB.Fatalf("GET %s: %d %s", path, code, answer)
	}
	return object
}

// Post makes an object at a path of the API.
func Post[T any](c *Cluster, path string, object T) {
	c.TB.Helper()
	body := harness.Must[[]byte](c.TB)(json.Marshal(object))
	if code, answer := c.request(http.MethodPost, path, strings.NewReader(string(body))); code != http.StatusCreated {
		c.TB.Fatalf("POST %s: %d %s", path, code, answer)
	}
}

// Eventually is harness.Eventually at a pace that leaves the API server its CPU.
func (c *Cluster) Eventually(what string, holds func() bool) {
	c.TB.Helper()
	var asked time.Time
	harness.Eventually(c.TB, what, func() bool {
		if time.Since(asked) < 200*time.Millisecond {
			return false
		}
		asked = time.Now()
		return holds()
	})
}

// Command prepares a run of kubectl as the administrator.
func (c *Cluster) Command(args ...string) *exec.Cmd {
	own := []string{"--kubeconfig", filepath.Join(c.dir, "admin.kubeconfig"), "--cache-dir", filepath.Join(c.dir, "cache")}
	return exec.CommandContext(c.TB.Context(), "kubectl", slices.Concat(own, args)...)
}

// Begin starts a Command.
func (c *Cluster) Begin(cmd *exec.Cmd) *harness.Running {
	c.TB.Helper()
	return (&harness.Host{TB: c.TB}).Start(cmd)
}

// Try runs kubectl.
func (c *Cluster) Try(args ...string) harness.Result {
	c.TB.Helper()
	result := c.Begin(c.Command(args...)).Result()
	if c.Transcript != nil {
		fmt.Fprintf(c.Transcript, "$ kubectl %s\n%s%s", strings.Join(args, " "), result.Stdout, result.Stderr)
	}
	return result
}

// Kubectl runs kubectl, which must succeed, and returns its trimmed output.
func (c *Cluster) Kubectl(args ...string) string {
	c.TB.Helper()
	result := c.Try(args...)
	if result.Code != 0 {
		c.TB.Fatalf("kubectl %q exited with %d:\n%s%s", args, result.Code, result.Stdout, result.Stderr)
	}
	return strings.TrimSpace(result.Stdout)
}

// Namespace makes one, and waits until it can have pods.
func (c *Cluster) Namespace(name string) {
	c.TB.Helper()
	var namespace corev1.Namespace
	namespace.Name = name
	Post(c, "/api/v1/namespaces", namespace)
	c.awaitAccount(name)
}

func (c *Cluster) awaitAccount(namespace string) {
	c.TB.Helper()
	c.Eventually("the account of the namespace "+namespace, func() bool {
		return Get[corev1.ServiceAccount](c, "/api/v1/namespaces/"+namespace+"/serviceaccounts/default").Name != ""
	})
}
