package cli

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"cocoon-macos/internal/engine"
)

// completeVMs completes up to count arguments (or many) with the names of VMs.
func (a *app) completeVMs(count int) cobra.CompletionFunc {
	return a.complete(count, func(ctx context.Context, e *engine.Engine) (names []string) {
		list, _ := e.List(ctx)
		for _, info := range list {
			names = append(names, info.Name)
		}
		return names
	})
}

// completeImages is completeVMs for images.
func (a *app) completeImages(count int) cobra.CompletionFunc {
	return a.complete(count, func(ctx context.Context, e *engine.Engine) (names []string) {
		list, _ := e.ListImages(ctx)
		for _, image := range list {
			names = append(names, image.Name)
		}
		return names
	})
}

func (a *app) complete(count int, names func(context.Context, *engine.Engine) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		e, err := a.open()
		if err != nil || count != many && len(args) >= count || strings.HasPrefix(typed, ".") || strings.HasPrefix(typed, "/") {
			return nil, cobra.ShellCompDirectiveDefault // the shell offers files
		}
		unwanted := func(name string) bool { return !strings.HasPrefix(name, typed) || slices.Contains(args, name) }
		return slices.DeleteFunc(names(cmd.Context(), e), unwanted), cobra.ShellCompDirectiveNoFileComp
	}
}

func beginningWith(typed string, words []string) []string {
	return slices.DeleteFunc(slices.Clone(words), func(word string) bool { return !strings.HasPrefix(word, typed) })
}

// completeVMAndSnapshot completes VM TAG.
func (a *app) completeVMAndSnapshot(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	switch len(args) {
	case 0:
		return a.completeVMs(1)(cmd, args, typed)
	case 1:
		return a.completeSnapshots(cmd, args, typed)
	}
	return nil, cobra.ShellCompDirectiveNoFileComp
}

// completeCopy offers each running VM as "VM:", beside the host's files.
func (a *app) completeCopy(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	if vm, _ := splitGuestPath(typed); vm != "" {
		return nil, cobra.ShellCompDirectiveNoFileComp // the host's files are not the guest's
	}
	var offered []string
	if e, err := a.open(); err == nil {
		vms, _ := e.List(cmd.Context())
		for _, vm := range vms {
			if vm.PID != 0 && strings.HasPrefix(vm.Name, typed) {
				offered = append(offered, vm.Name+":")
			}
		}
	}
	if len(offered) == 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	// A shell lists files only if it is offered nothing else.
	entries, _ := os.ReadDir(".")
	for _, entry := range entries {
		name := entry.Name()
		if entry.IsDir() {
			name += "/"
		}
		if strings.HasPrefix(name, typed) && !strings.HasPrefix(name, ".") {
			offered = append(offered, name)
		}
	}
	return offered, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}
