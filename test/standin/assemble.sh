#!/bin/bash
# Builds standin.qcow2 in the current directory, which must be empty. It needs no root.
# standin.kernel, standin.initrd and standin.cmdline are for a QEMU that boots the kernel itself.
set -euo pipefail
shopt -s nullglob
umask 022
export LC_ALL=C PATH=$PATH:/usr/sbin:/sbin
here=$(dirname "${BASH_SOURCE[0]}")
libs=usr/lib/x86_64-linux-gnu

packages=(bash busybox-static coreutils e2fsprogs fdisk git libarchive-tools libc-bin libpam-modules make ncurses-base
	openssh-client openssh-server openssh-sftp-server rsync sudo util-linux zsh)
files=(usr/bin/{bash,bsdtar,env,git,make,partx,rsync,scp,ssh-keygen,sudo,zsh} usr/sbin/{resize2fs,sfdisk,sshd,unix_chkpwd}
	'usr/lib/openssh/sftp-server' 'usr/lib/openssh/sshd-*' 'usr/libexec/sudo/sudoers.so'
	"$libs/security/pam_unix.so" "$libs/security/pam_permit.so" "$libs/libgcc_s.so.1"
	"$libs/zsh/*/zsh/"{zle,complete,compctl}.so 'usr/*/terminfo/[dlsvx]/*' 'usr/lib/locale/C.utf8/LC_'{'[!M]*','M[!E]*',MEASUREMENT,'MESSAGES/*'})
# macOS lacks these, or has another program under the name.
absent_applets='setsid|timeout|tar|date|sh|ash|init|linuxrc|halt|poweroff|reboot|busybox'
disk_modules=(ahci sd_mod sr_mod crc32c_generic ext4 isofs)
device_modules=(evdev button xhci_pci hid_generic usbhid virtio_pci virtio_net)
# The first mount_nfs loads these, so that no boot waits for them.
nfs_modules=(nfsv3)
# The kernel panics under OpenCore without efi=noruntime, and a blinking cursor would change screenshots.
cmdline='console=ttyS0 quiet efi=noruntime vt.global_cursor_default=0 no_timer_check tsc=reliable'
# The rest saves time. Random addresses slow the emulator.
[[ ${1:-} != one-cpu ]] || cmdline+=' maxcpus=1'
cmdline+=' norandmaps mitigations=off rodata=off init_on_alloc=0 cryptomgr.notests lsm=capability audit=0'
# The emulator runs `rep movsb` a byte at a time, so hide the features that make Linux prefer it (erms, rep_good).
cmdline+=' clearcpuid=297,112'
cmdline+=' initcall_blacklist=tracer_init_tracefs,trace_eval_init,ftrace_check_for_weak_functions,init_kprobe_trace,init_kprobes,slab_sysfs_init,crypto_kdf108_init,cubictcp_register'
cmdline+=',load_system_certificate_list,init_ima,init_evm,init_blk_tracer,btf_module_init,bpf_prog_test_run_init,bpf_tcp_ca_kfunc_init'

for tool in apt-get bsdcat bsdtar fakeroot gcc mcopy mke2fs objcopy qemu-img sfdisk; do
	command -v "$tool" >/dev/null || { echo "$tool is missing; run scripts/install standin" && exit 1; }
done

fetch() {
	local kernel libraries deb
	kernel=$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image-/ { print $2; exit }')
	[[ $kernel ]] || { echo "apt does not know linux-image-amd64; this needs Debian, after apt-get update" && exit 1; }
	mapfile -t libraries < <(apt-cache depends --recurse --no-{recommends,suggests,conflicts,breaks,replaces,enhances} "${packages[@]}" |
		grep -E '^(lib|zlib)[^:]*$' | grep -Ev 'perl|elogind|-common$')
	mkdir debs
	(cd debs && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$kernel" "${packages[@]}" "${libraries[@]}")
	merged_usr debian
	for deb in debs/*.deb; do
		dpkg-deb --fsys-tarfile "$deb" | tar -x -C debian --keep-directory-symlink --exclude={./usr/share/{doc,locale,man},'*/drivers/'{gpu,media}}
	done
}

merged_usr() {
	mkdir -p "$1"/usr/{bin,sbin,lib,lib64}
	ln -s usr/{bin,sbin,lib,lib64} "$1"
}

# guest PROGRAM ARG... runs one of the fetched programs on the host.
guest() { "debian/$libs/ld-linux-x86-64.so.2" --library-path "debian/$libs" "debian/$1" "${@:2}"; }

# take PATH copies a fetched file to the root, with the libraries that it needs.
take() {
	local name found
	[[ ! -e root/$1 ]] || return 0
	install -D "debian/$1" "root/$1"
	for name in $(objdump -p "debian/$1" 2>/dev/null | awk '$1 == "NEEDED" { print $2 }'); do
		found=$libs/$name
		[[ -e debian/$found ]] || found=usr/libexec/sudo/$name
		take "$found"
	done
}

# add_module DIR NAME puts a module after those it depends on. One that is built in is skipped.
# Dropping its signature and type information saves the guest from checking them.
declare -A added
add_module() {
	local file needs
	[[ ! ${added[$2]:-} ]] || return 0
	added[$2]=1
	file=$(find debian/usr/lib/modules -name "${2//_/[-_]}.ko*")
	[[ $file ]] || return 0
	bsdcat "$file" >"$2.ko"
	for needs in $(tr '\0' '\n' <"$2.ko" | sed -n '/^depends=/ { s/^depends=//; y/,-/ _/; p }'); do
		add_module "$1" "$needs"
	done
	mkdir -p "$1"
	objcopy -R .BTF "$2.ko" "$1/$((100 + ++module_count))-$2.ko"
}

# ignore_virtio_mtu MODULE keeps the NIC's driver from taking the MTU that QEMU offers, which the
# driver of macOS is not known to do. It replaces that entry in the table of features to accept.
ignore_virtio_mtu() {
	local mtu_feature=3 mac_feature='\05' section address size table at
	read -r section address size < <(objdump -t "$1" | awk '$NF == "features" { print $(NF - 2), $1, $(NF - 1) }')
	table=$((0x$(objdump -h "$1" | awk -v name="$section" '$2 == name { print $6 }') + 0x$address))
	for ((at = table; at < table + 0x$size; at += 4)); do
		if (($(number "$1" "$at" 4) == mtu_feature)); then
			printf %b "$mac_feature" | dd of="$1" bs=1 seek="$at" conv=notrunc status=none
			return
		fi
	done
	echo "$1 has no MTU in its table of features" && exit 1
}

make_initrd() {
	local name module_count=0
	mkdir -p initrd/{dev,proc,root}
	install debian/usr/bin/busybox initrd/busybox
	install "$here/initrd.sh" initrd/init
	for name in "${disk_modules[@]}"; do add_module initrd/modules/disk "$name"; done
	for name in "${device_modules[@]}"; do add_module initrd/modules/devices "$name"; done
	ignore_virtio_mtu initrd/modules/devices/*-virtio_net.ko
	bsdtar -c --format newc --uid 0 --gid 0 -f esp/initrd -C initrd .
}

# number FILE OFFSET BYTES reads a little-endian number.
number() { od -An -j "$(($2))" -N "$3" -t "u$3" "$1" | tr -d ' '; }

make_kernel() {
	local packed=(debian/boot/vmlinuz-*) start entry
	start=$((($(number "${packed[0]}" 0x1f1 1) + 1) * 512 + $(number "${packed[0]}" 0x248 4)))
	dd if="${packed[0]}" iflag=skip_bytes,count_bytes skip="$start" count=$(($(number "${packed[0]}" 0x24c 4) - 4)) bs=1M status=none |
		bsdcat >vmlinux
	objcopy -O binary vmlinux esp/kernel
	# The zero page starts as the kernel's setup header, with nothing around it.
	dd if="${packed[0]}" of=esp/params bs=1 skip=$((0x1f1)) seek=$((0x1f1)) count=$((0x26c - 0x1f1)) status=none
	truncate -s 4096 esp/params
	entry=$(($(number vmlinux 24 8) - $(number "${packed[0]}" 0x258 8)))
	gcc -c -Os -Wall -Werror -ffreestanding -fpie -fno-{ident,stack-protector,asynchronous-unwind-tables,strict-aliasing} -mno-red-zone \
		-DCMDLINE="\"$cmdline\"" -DENTRY="$entry" -DKERNEL_ROOM="$(number "${packed[0]}" 0x260 4)" "$here/loader.c"
	ld -m elf_x86_64 -pie --no-dynamic-linker -e efi_main -o loader.elf loader.o
	# Firmware takes a program for movable only if it has relocations; this block is empty.
	printf '\0\20\0\0\14\0\0\0\0\0\0\0' >reloc
	objcopy -j .text -j .rodata --add-section .reloc=reloc --change-section-address .reloc=0x3000 \
		--set-section-flags .reloc=alloc,load,readonly,data -O pei-x86-64 --subsystem efi-app loader.elf esp/EFI/BOOT/BOOTX64.EFI
}

make_root() {
	local pattern file applet user name module_count=0
	merged_usr root
	cp -r "$here/root/." root
	chmod -R u=rwX,go=rX root
	for pattern in "${files[@]}"; do
		for file in $(compgen -G "debian/$pattern"); do take "${file#debian/}"; done
	done
	take "$libs/ld-linux-x86-64.so.2"
	ln -s "/$libs/ld-linux-x86-64.so.2" root/usr/lib64/
	install -t root/usr/libexec debian/usr/bin/{busybox,flock}
	for applet in $(debian/usr/bin/busybox --list | grep -Evx "$absent_applets"); do
		[[ -e root/usr/bin/$applet ]] || ln -s ../libexec/busybox "root/usr/bin/$applet"
	done
	for name in "${nfs_modules[@]}"; do add_module root/usr/lib/nfs-modules "$name"; done
	ln -s git root/usr/bin/git-upload-pack
	mkdir -p root/usr/share/git-core/templates
	ln -s C.utf8 root/usr/lib/locale/en_US.utf8
	ln -s bash root/usr/bin/sh
	ln -s /run/resolv.conf root/etc/resolv.conf
	mkdir -p root/{dev,proc,run,sys,tmp,Volumes,var/root,var/tmp}
	guest usr/bin/ssh-keygen -q -t ed25519 -N '' -C '' -f root/etc/ssh/ssh_host_ed25519_key
	echo 'root:*:1::::::' >root/etc/shadow
	for user in cocoon admin; do
		# The weakest hash is the quickest to check, and the password is public.
		echo "$user:$(debian/usr/bin/busybox mkpasswd -m md5 "$user"):1::::::" >>root/etc/shadow
		install -D -m 644 /dev/null "root/Users/$user/.zshrc"
	done
}

make_disk() {
	truncate -s 2G disk.raw
	sfdisk -q --no-reread --no-tell-kernel disk.raw <<<$'label: gpt\n1MiB,127MiB,U\n128MiB,1919MiB,L'
	mformat -i disk.raw@@1M -T $((127 * 2048)) -c 64 -v STANDIN ::
	mcopy -i disk.raw@@1M -s esp/* ::
	fakeroot sh -ec '
		chown -R 0:0 root
		chown -R 501:20 root/Users/cocoon
		chown -R 502:20 root/Users/admin
		chmod 4755 root/usr/bin/sudo
		chmod 440 root/etc/sudoers root/etc/shadow
		chmod 1777 root/tmp root/var/tmp
		mke2fs -q -t ext4 -L standin -d root -N 65536 -J size=16 -E offset=$((128 << 20)),lazy_itable_init=0 disk.raw 1919M'
	qemu-img convert -c -f raw -O qcow2 -o compression_type=zstd disk.raw standin.qcow2
}

mkdir -p esp/EFI/BOOT
fetch
make_kernel
make_initrd
make_root
make_disk
mv vmlinux standin.kernel
mv esp/initrd standin.initrd
echo "$cmdline" >standin.cmdline
