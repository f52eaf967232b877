version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - exptostd
    - gocheckcompilerdirectives
    - gocognit
    - gocritic
    - intrange
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - unconvert
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    gocognit:
      min-complexity: 30
    gocritic:
      disabled-checks: [exitAfterDefer]
    nolintlint:
      require-explanation: true
      require-specific: true
      allow-unused: true # a finding may exist for only one GOOS
    revive:
      rules:
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T,*testing.B,testing.TB" }]
        - name: error-return
        - name: exported
          arguments: [disableStutteringCheck]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
    usetesting:
      context-background: false # cleanups outlive t.Context
      os-mkdir-temp: false
    # Imports point down this order (docs/architecture.md). Each rule names the packages that may import one package.
    #   cli > api, mcp, node, runner > cmdline, engine > podstate > gc > build > job
    #     > vm/cleanup > vm/provision > vm/disk > vm/power > vm/access > vm/finisher > vm/status > vm/store > vm/spec
    #     > capacity, supervisor > usernet > image > lazy > registry > recovery > guest > qemu > opencore > layer
    #     > network > host > download > state > mount > process > the leaves
    depguard:
      rules:
        kubernetes:
          list-mode: lax
          files: [$all, "!**/internal/node/**", "!**/cmd/cocoon-macos-node/**", "!**/scripts/manpages/**", "!**/test/fleet/**", "!**/bench/**"]
          deny:
            - { pkg: k8s.io, desc: "only the node's binary links Kubernetes, which would make the CLI several times larger" }
            - { pkg: github.com/virtual-kubelet, desc: it links Kubernetes }
            - { pkg: cocoon-macos/internal/node, desc: it links Kubernetes }
        templates:
          list-mode: lax
          files: ["**/internal/**", "**/cmd/**", "!$test"]
          deny: [{ pkg: text/template$, desc: "its calls of methods by name keep the linker from dropping 4 MB of unused code" }]
        fronts:
          list-mode: lax
          files: ["**/internal/{cli,api,mcp,node,runner,cmdline}/**", "!$test"]
          deny:
            - { pkg: cocoon-macos/internal/registry, desc: "a front asks the engine, so that every front gets the same verb" }
            - { pkg: cocoon-macos/internal/supervisor, desc: "a front asks the engine, so that every front gets the same verb" }
            - { pkg: cocoon-macos/internal/layer, desc: "a front asks the engine, so that every front gets the same verb" }
            - { pkg: cocoon-macos/internal/qemu, desc: "a front asks the engine, so that every front gets the same verb" }
            - { pkg: cocoon-macos/internal/state, desc: "a front asks the engine, so that every front gets the same verb" }
            - { pkg: cocoon-macos/internal/vm/store, desc: "a front asks the engine, so that every front gets the same verb" }
        cli:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/cli/**"]
          deny: [{ pkg: cocoon-macos/internal/cli, desc: "the CLI is a front, which only a main calls" }]
        api:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{cli,api}/**"]
          deny: [{ pkg: cocoon-macos/internal/api, desc: "the HTTP API is a front, which only the CLI starts" }]
        mcp:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{cli,mcp}/**"]
          deny:
            - { pkg: cocoon-macos/internal/mcp, desc: "the MCP server is a front, which only the CLI starts" }
            - { pkg: github.com/modelcontextprotocol, desc: "only the MCP server speaks that protocol" }
        runner:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{cli,runner}/**"]
          deny: [{ pkg: cocoon-macos/internal/runner, desc: "a CI runner is a front, which only the CLI starts" }]
        cmdline:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{cli,api,mcp,node,runner,cmdline}/**"]
          deny: [{ pkg: cocoon-macos/internal/cmdline, desc: "no package below the fronts names a flag or a command; use package vocab" }]
        engine:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{cli,api,mcp,node,runner,cmdline,engine}/**"]
          deny: [{ pkg: cocoon-macos/internal/engine, desc: "the engine is for the fronts, and the packages below it do the work" }]
        gc:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{cli,api,mcp,node,runner,cmdline,engine,podstate,gc}/**"]
          deny: [{ pkg: cocoon-macos/internal/gc, desc: "gc looks across VMs and images, from above them" }]
        build:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{cli,api,engine,build}/**"]
          deny: [{ pkg: cocoon-macos/internal/build, desc: "a build is made of the verbs below it" }]
        buildkit:
          list-mode: lax
          files: ["**/internal/**", "!**/internal/build/**"]
          deny: [{ pkg: github.com/moby/buildkit, desc: "only build reads a Dockerfile" }]
        job:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{cli,api,mcp,node,runner,cmdline,engine,podstate,gc,build,job}/**"]
          deny: [{ pkg: cocoon-macos/internal/job, desc: "a job is made of the verbs below it" }]
        vm-cleanup:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{cli,api,mcp,node,runner,cmdline,engine,podstate,gc,build,job,vm/cleanup}/**"]
          deny: [{ pkg: cocoon-macos/internal/vm/cleanup, desc: "it finishes the work of the verbs below it" }]
        vm-provision:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{cli,api,mcp,node,runner,cmdline,engine,podstate,gc,build,job,vm/cleanup,vm/provision}/**"]
          deny: [{ pkg: cocoon-macos/internal/vm/provision, desc: "making a VM builds on its disks and its power" }]
        vm-disk:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{cli,api,mcp,node,runner,cmdline,engine,podstate,gc,build,job,vm/cleanup,vm/provision,vm/disk}/**"]
          deny: [{ pkg: cocoon-macos/internal/vm/disk, desc: "a snapshot needs power, and power needs no snapshot" }]
        vm-power:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{cli,api,mcp,node,runner,cmdline,engine,podstate,gc,build,job,vm/cleanup,vm/provision,vm/disk,vm/power}/**"]
          deny: [{ pkg: cocoon-macos/internal/vm/power, desc: "reaching a running VM changes nothing" }]
        vm-access:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{cli,api,mcp,node,runner,cmdline,engine,podstate,gc,build,job,vm/cleanup,vm/provision,vm/disk,vm/power,vm/access}/**"]
          deny: [{ pkg: cocoon-macos/internal/vm/access, desc: "describing a VM needs no connection to it" }]
        vm-finisher:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{cli,api,mcp,node,runner,cmdline,engine,podstate,gc,build,job,vm/cleanup,vm/provision,vm/disk,vm/power,vm/access,vm/finisher}/**"]
          deny: [{ pkg: cocoon-macos/internal/vm/finisher, desc: "only a verb that holds a lock starts a finisher" }]
        vm-status:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{cli,api,mcp,node,runner,cmdline,engine,podstate,gc,build,job,vm/cleanup,vm/provision,vm/disk,vm/power,vm/access,vm/finisher,vm/status}/**"]
          deny: [{ pkg: cocoon-macos/internal/vm/status, desc: "records know nothing of how they are shown" }]
        vm-store:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{cli,api,mcp,node,runner,cmdline,engine,podstate,gc,build,job,vm/cleanup,vm/provision,vm/disk,vm/power,vm/access,vm/finisher,vm/status,vm/store}/**"]
          deny: [{ pkg: cocoon-macos/internal/vm/store, desc: "settings are plain values, and the packages below know nothing of VM records" }]
        vm-spec:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{cli,api,mcp,node,runner,cmdline,engine,podstate,gc,build,job,vm/cleanup,vm/provision,vm/disk,vm/power,vm/access,vm/finisher,vm/status,vm/store,vm/spec}/**"]
          deny: [{ pkg: cocoon-macos/internal/vm/spec, desc: "the packages below take plain arguments, not a VM's settings" }]
        capacity:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{cli,api,mcp,node,runner,engine,gc,build,job,vm/provision,vm/disk,vm/power,capacity}/**"]
          deny: [{ pkg: cocoon-macos/internal/capacity, desc: "only what starts a VM, or shows the queue, knows of places" }]
        supervisor:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{cli,api,mcp,node,runner,cmdline,engine,podstate,gc,build,job,vm,supervisor}/**"]
          deny: [{ pkg: cocoon-macos/internal/supervisor, desc: "only the parts of vm start and read the supervisor" }]
        usernet:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{engine,job,vm,supervisor,usernet}/**"]
          deny:
            - { pkg: cocoon-macos/internal/usernet, desc: "the supervisor starts the user network, and vm reaches it" }
        netstack:
          list-mode: lax
          files: ["**/internal/**", "!**/internal/usernet/**"]
          deny: [{ pkg: gvisor.dev, desc: "only the confined network process reads a guest's frames" }]
        image:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{cli,api,mcp,node,runner,cmdline,engine,podstate,gc,build,job,vm,supervisor,usernet,image}/**"]
          deny: [{ pkg: cocoon-macos/internal/image, desc: "names for layers belong above the packages that move and run them" }]
        lazy:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{cli,api,engine,gc,vm,supervisor,image,lazy}/**"]
          deny: [{ pkg: cocoon-macos/internal/lazy, desc: "a download belongs to an image, and to the VMs that read from it" }]
        nbd:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{lazy,nbd}/**"]
          deny: [{ pkg: cocoon-macos/internal/nbd, desc: "only a fetcher serves a layer" }]
        registry:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{cli,api,mcp,node,runner,cmdline,engine,podstate,gc,build,job,vm,supervisor,usernet,image,lazy,registry}/**"]
          deny: [{ pkg: cocoon-macos/internal/registry, desc: "only image speaks OCI" }]
        recovery:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{cli,api,mcp,node,runner,cmdline,engine,podstate,gc,build,job,vm,supervisor,usernet,image,lazy,registry,recovery}/**"]
          deny: [{ pkg: cocoon-macos/internal/recovery, desc: "only image fetches from Apple" }]
        guest:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{cli,api,mcp,node,runner,cmdline,engine,podstate,gc,build,job,vm,supervisor,usernet,image,lazy,registry,recovery,guest}/**"]
          deny: [{ pkg: cocoon-macos/internal/guest, desc: "work inside a guest builds on QEMU and the network, not the reverse" }]
        ignore:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{guest,ignore}/**"]
          deny: [{ pkg: cocoon-macos/internal/ignore, desc: "its rules are part of a guest.Copy, which alone walks the host's folders" }]
        qemu:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{cli,api,mcp,node,runner,cmdline,engine,podstate,gc,build,job,vm,supervisor,usernet,image,lazy,registry,recovery,guest,qemu}/**"]
          deny: [{ pkg: cocoon-macos/internal/qemu, desc: "the loader, the network and the host know nothing of QEMU's arguments" }]
        opencore:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{cli,api,mcp,node,runner,cmdline,engine,podstate,gc,build,job,vm,supervisor,usernet,image,lazy,registry,recovery,guest,qemu,opencore}/**"]
          deny: [{ pkg: cocoon-macos/internal/opencore, desc: "the network and the host know nothing of the loader" }]
        layer:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{cli,api,mcp,node,runner,cmdline,engine,podstate,gc,build,job,vm,supervisor,usernet,image,lazy,registry,recovery,guest,qemu,opencore,layer}/**"]
          deny: [{ pkg: cocoon-macos/internal/layer, desc: "the packages below layer take disks as paths" }]
        network:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{cli,api,mcp,node,runner,cmdline,engine,capacity,podstate,gc,build,job,vm,supervisor,usernet,image,lazy,registry,recovery,guest,qemu,opencore,layer,network}/**"]
          deny: [{ pkg: cocoon-macos/internal/network, desc: "probing the host and downloading need no VM network" }]
        host:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{cli,api,mcp,node,runner,cmdline,engine,capacity,podstate,gc,build,job,vm,supervisor,usernet,image,lazy,registry,recovery,guest,qemu,opencore,layer,network,host}/**"]
          deny: [{ pkg: cocoon-macos/internal/host, desc: "downloads and state do not depend on what the host can run" }]
        download:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{cli,api,mcp,node,runner,cmdline,engine,capacity,podstate,gc,build,job,vm,supervisor,usernet,image,lazy,registry,recovery,guest,qemu,opencore,layer,network,host,download}/**"]
          deny: [{ pkg: cocoon-macos/internal/download, desc: "state knows nothing of HTTP" }]
        state:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{cli,api,mcp,node,runner,cmdline,engine,capacity,podstate,gc,build,job,vm,supervisor,usernet,image,lazy,registry,recovery,guest,qemu,opencore,layer,network,host,download,state}/**"]
          deny: [{ pkg: cocoon-macos/internal/state, desc: "process and the leaf packages know no paths of the state directory" }]
        mount:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{cli,api,mcp,node,engine,vm,supervisor,usernet,mount}/**"]
          deny: [{ pkg: cocoon-macos/internal/mount, desc: "a mount is a setting of a VM, which the supervisor serves" }]
        nfs:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{mount,nfs}/**"]
          deny: [{ pkg: cocoon-macos/internal/nfs, desc: "only a mount's confined process reads a guest's calls" }]
        process:
          list-mode: lax
          files: ["**/internal/**", "!$test", "!**/internal/{cli,api,mcp,node,runner,cmdline,engine,capacity,podstate,gc,build,job,vm,supervisor,usernet,image,lazy,registry,recovery,guest,qemu,opencore,layer,network,host,download,state,mount,ocr,process}/**"]
          deny: [{ pkg: cocoon-macos/internal/process, desc: "the packages below it are leaves that every package may use" }]
  exclusions:
    generated: strict
    rules:
      # Where a Close can lose data, the code checks it; elsewhere its error says nothing.
      - { linters: [errcheck], text: "Error return value of .*\\.Close. is not checked" }
      - { linters: [gocognit, bodyclose], path: _test\.go }

formatters:
  enable: [gofumpt]
  settings:
    gofumpt: { module-path: cocoon-macos }

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
