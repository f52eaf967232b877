package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"cocoon-macos/internal/vm"
)

// completeVMs completes up to count arguments (or many) with the names of VMs.
func (a *app) completeVMs(count int) cobra.CompletionFunc {
	return a.complete(count, func(m *vm.Manager) (names []string) {
		list, _ := m.List()
		for _, info := range list {
			names = append(names, info.Name)
		}
		return names
	})
}

// completeImages is completeVMs for images.
func (a *app) completeImages(count int) cobra.CompletionFunc {
	return a.complete(count, func(m *vm.Manager) (names []string) {
		list, _ := m.Images.List()
		for _, image := range list {
			names = append(names, image.Name)
		}
		return names
	})
}

func (a *app) complete(count int, names func(*vm.Manager) []string) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		m, err := a.open()
		if err != nil || count != many && len(args) >= count || strings.HasPrefix(typed, ".") || strings.HasPrefix(typed, "/") {
			return nil, cobra.ShellCompDirectiveDefault // the shell offers files
		}
		unfit := func(name string) bool { return !strings.HasPrefix(name, typed) || slices.Contains(args, name) }
		return slices.DeleteFunc(names(m), unfit), cobra.ShellCompDirectiveNoFileComp
	}
}
