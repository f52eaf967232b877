package cli

import (
	"strings"

	"github.com/spf13/cobra"
)

const publishedImage = "ghcr.io/cocoonstack/cocoon-macos/tahoe:26"

// exampleTexts are what --help shows for each command. A test parses every line.
var exampleTexts = map[string]string{
	"": examples("vm run --name mac --wait "+publishedImage, "vm exec mac -- sw_vers"),

	"vm create": examples("vm create --name mac --cpus 8 -m 16G xcode:1"),
	"vm run": examples(
		"vm run --name mac --wait "+publishedImage,
		"vm run --rm --lazy registry.example.com/ci/xcode:1 -- sw_vers",
		"vm run --name fresh --installer macos:15 --storage 100G --vnc 1",
		"vm run --rm xcode:1 --copy-in .:src -- make -C src",
	),
	"vm clone": examples(
		"vm clone mac mac2 --wait",
		"vm clone desktop --keep-identity --name tester",
		"vm clone template --warm --rm -- make test",
	),
	"vm set":   examples("vm set mac --cpus 8 --storage 200G", "vm set mac --label team=ios --offline=false"),
	"vm grow":  examples("vm grow mac"),
	"vm rm":    examples("vm rm mac mac2"),
	"vm prune": examples("vm prune", "vm prune --force --filter label=ci --filter until=24h"),

	"vm start":   examples("vm start mac --wait --vnc 1"),
	"vm stop":    examples("vm stop mac", "vm stop mac --force"),
	"vm restart": examples("vm restart mac --wait"),
	"vm suspend": examples("vm suspend template"),
	"vm wait":    examples("vm wait mac", "vm wait mac --for stopped --timeout 5m", "vm wait mac --for text=Continue"),

	"vm list":    examples("vm list", "vm list -o json", "vm list -q --filter state=running --filter label=team=ios", `vm list --format 'table {{.Name}}\t{{.State}}\t{{.IP}}'`),
	"vm inspect": examples("vm inspect mac", "vm inspect mac mac2 --format '{{.SSHPort}}'"),
	"vm stats":   examples("vm stats", "vm stats mac -o json"),
	"vm console": examples("vm console mac"),
	"vm logs":    examples("vm logs mac --tail 20 --follow"),
	"vm ip":      examples("vm ip mac"),

	"vm exec":       examples("vm exec mac -- sw_vers", "vm exec mac -w src -e CONFIG=Release -- make test", "vm exec mac --desktop -- open -a Safari"),
	"vm ssh":        examples("vm ssh mac"),
	"vm ssh-config": examples("vm ssh-config mac >> ~/.ssh/config"),
	"vm cp":         examples("vm cp src mac:", "vm cp mac:build/My.app .", "vm cp --gitignore . mac:src", "vm cp 'mac:out/**/*.xml' art"),
	"vm mount":      examples("vm mount mac .:src", "vm mount mac /srv/sdks:/Volumes/sdks:ro"),
	"vm unmount":    examples("vm unmount mac src"),

	"vm screenshot": examples("vm screenshot mac screen.png", "vm screenshot mac --text"),
	"vm type":       examples("vm type mac Terminal"),
	"vm key":        examples("vm key mac cmd-space", "vm key mac tab tab enter", "vm key mac down --repeat 5"),
	"vm move":       examples("vm move mac 640 400"),
	"vm click":      examples("vm click mac 640 400 --double", "vm click mac 100 100 --drag-to 300,200", "vm click mac --text Continue"),

	"vm snapshot":  examples("vm snapshot mac clean", "vm snapshot mac clean --delete"),
	"vm snapshots": examples("vm snapshots mac"),
	"vm restore":   examples("vm restore mac clean"),
	"vm compact":   examples("vm compact mac"),
	"vm commit":    examples("vm commit mac xcode:1", "vm commit template xcode:warm --warm --with-password"),
	"vm export":    examples("vm export mac registry.example.com/ci/xcode:1"),

	"image pull": examples("image pull " + publishedImage),
	"image build": examples(
		"image build -t xcode:1 .",
		"image build -t xcode:1 --build-arg XCODE=26.1 --secret id=token,env=GH_TOKEN --storage 200G ci/mac",
	),
	"image import":  examples("image import mac_hdd_ng.img sonoma:14"),
	"image list":    examples("image list", "image list -q xcode"),
	"image inspect": examples("image inspect xcode:1", "image inspect --remote registry.example.com/ci/xcode:1"),
	"image history": examples("image history xcode:1"),
	"image tags":    examples("image tags registry.example.com/ci/xcode"),
	"image tag":     examples("image tag xcode:1 registry.example.com/ci/xcode:1"),
	"image push":    examples("image push xcode:1 registry.example.com/ci/xcode:1", "image push registry.example.com/ci/xcode:1"),
	"image save":    examples("image save xcode:1 xcode.qcow2"),
	"image rm":      examples("image rm xcode:1"),
	"login":         examples("login --username me --password-stdin ghcr.io < token.txt"),
	"logout":        examples("logout ghcr.io"),

	"runner github": examples(
		"runner github --url https://github.com/acme/app --name xcode-16 --token-file token.txt --warm golden --copy-runner latest --min-idle 1",
		"runner github xcode:16 --url https://github.com/acme --name xcode-16 --app-client-id Iv23li --app-installation-id 42 --app-key-file app.pem",
	),
	"runner gitlab config": examples("runner gitlab config", "runner gitlab config --state-dir /srv/vms"),
	"runner gitlab prepare": examples(
		"runner gitlab prepare --allow-image 'xcode:*' --default-image xcode:16 --cpus 8 --memory 16G",
		"runner gitlab prepare --warm golden --default-image golden",
	),
	"runner gitlab run":     examples("runner gitlab run script.sh build_script"),
	"runner gitlab cleanup": examples("runner gitlab cleanup"),

	"mcp": examples("mcp --image xcode:16 --cpus 4 --memory 8G", "mcp --vm mac"),

	"doctor":           examples("doctor"),
	"firmware install": examples("firmware install", "firmware install --from OpenCore.iso"),
	"limit":            examples("limit --vms 2 --memory 48G", "limit", "limit --vms 0 --memory 0"),
	"job list":         examples("job list", "job list -o json"),
	"events":           examples("events", "events --filter type=vm --filter label=team=ios -o json"),
	"gc":               examples("gc --dry-run"),
	"df":               examples("df"),
	"verify":           examples("verify"),
	"serve":            examples("serve", "serve --listen 0.0.0.0:8470 --tls-cert cert.pem --tls-key key.pem"),
	"version":          examples("version"),
}

// addExamples gives a command, and all below it, their examples.
func addExamples(cmd *cobra.Command) {
	_, path, _ := strings.Cut(cmd.CommandPath(), " ")
	cmd.Example = exampleTexts[path]
	if fullName, isShortcut := cmd.Annotations[ShortcutAnnotation]; isShortcut {
		cmd.Example = strings.ReplaceAll(exampleTexts[fullName], examples(fullName), examples(path))
	}
	for _, child := range cmd.Commands() {
		addExamples(child)
	}
}
