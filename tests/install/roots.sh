# shellcheck shell=bash
# Fresh Debian roots, two ways to boot them, and the container image, for tools/test-install.

suite=${CTPROF_SUITE:-bookworm}
work=${CTPROF_INSTALL_FOLDER:-$PWD/build/install-test}

# in_root ROOT COMMAND...: it gets pids and mounts of its own, and none of our environment.
in_root() {
	# shellcheck disable=SC2016
	unshare --mount --pid --fork --kill-child bash -ec '
		mount --bind "$0" "$0"
		mount -t proc proc "$0/proc"
		mount -t sysfs -o ro sys "$0/sys" || mount --bind -o ro /sys "$0/sys"
		mount -t devpts -o newinstance,ptmxmode=666 devpts "$0/dev/pts"
		exec chroot "$0" env -i HOME=/root DEBIAN_FRONTEND=noninteractive \
			PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$@"' "$@"
}

# new_root FOLDER [PACKAGE...]: the least that debootstrap installs, and those packages.
new_root() {
	local base=$work/base-$suite
	if [ ! -d "$base" ]; then
		rm -rf --one-file-system "$base.new"
		unshare --mount debootstrap --variant=minbase "$suite" "$base.new" \
			${CTPROF_MIRROR:+"$CTPROF_MIRROR"} >"$work/debootstrap.log"
		rm "$base.new"/var/cache/apt/archives/*.deb
		mv "$base.new" "$base"
	fi
	rm -rf --one-file-system "$1"
	cp -a "$base" "$1"
	cp /etc/hosts /etc/resolv.conf "$1/etc"
	[ $# -gt 1 ] || return 0
	in_root "$1" sh -c "apt-get update && apt-get install -y --no-install-recommends ${*:2} &&
		apt-get clean" >"$work/apt.log" 2>&1 || { tail "$work/apt.log" >&2 && return 1; }
}

# add_files ROOT [FILE...]: puts them in its /checks, with the scripts and the workload.
add_files() {
	mkdir "$1/checks"
	cp -r tests/install/*.sh "${@:2}" "$1/checks"
	gcc -O2 -g -D_GNU_SOURCE -fomit-frame-pointer -fno-optimize-sibling-calls \
		tests/workloads/chain.c -o "$1/checks/chain"
	objcopy --only-keep-debug "$1"/checks/chain{,.debug}
	objcopy --strip-all --add-gnu-debuglink="$1/checks/chain.debug" "$1"/checks/{chain,stripped}
}

# make_system NAME PACKAGES FILE...: a root whose systemd runs /checks/NAME.sh, and then powers off.
make_system() {
	local kept=$work/system-$suite-$1 root=$work/root
	if [ "$(cat "$kept/packages" 2>/dev/null)" != "$2" ]; then
		# What ctprof depends on is there too, since it will have no network.
		new_root "$kept" systemd systemd-sysv dbus "$2" \
			"$(dpkg-deb --field build/packages/*.deb Depends | sed 's/([^)]*)\|,//g')"
		echo "$2" >"$kept/packages"
	fi
	rm -rf --one-file-system "$root"
	cp -a "$kept" "$root"
	add_files "$root" "${@:3}"
	ln -s /dev/null "$root/etc/systemd/system/getty.target"
	ln -s /dev/null "$root/etc/systemd/system/timers.target"
	cat >"$root/etc/systemd/system/checks.service" <<-END
		[Unit]
		Requires=multi-user.target
		After=multi-user.target
		SuccessAction=poweroff-immediate
		FailureAction=poweroff-immediate
		[Service]
		Type=oneshot
		ExecStart=/bin/sh -c '/checks/$1.sh >/dev/ttyS1 2>&1; echo \$\$? >/dev/ttyS2'
	END
}

# boot_in_namespaces: starts that systemd on this kernel, whose settings it cannot write, in
# namespaces and a cgroup of its own. Files stand in for its two terminals.
boot_in_namespaces() {
	local cgroup
	cgroup=$(findmnt --types cgroup2 --first-only --noheadings --output TARGET)/ctprof-install-$$
	mkdir "$cgroup"
	: >"$work/output"
	: >"$work/status"
	(
		echo $BASHPID >"$cgroup/cgroup.procs"
		cd "$work" || exit
		exec timeout --signal KILL 1500 unshare --mount --pid --cgroup --net --uts --ipc --fork \
			--kill-child bash -ec '
			mount --bind root root
			mount -t proc proc root/proc
			mount --bind -o ro root/proc/sys root/proc/sys
			mount -t sysfs -o ro sys root/sys
			mount -t cgroup2 cgroup root/sys/fs/cgroup
			mount -t tmpfs -o mode=755 dev root/dev
			cp -a /dev/{null,zero,random,urandom} root/dev
			touch root/dev/ttyS{1,2}
			mount --bind output root/dev/ttyS1
			mount --bind status root/dev/ttyS2
			cd root
			pivot_root . mnt
			umount --lazy mnt
			exec env -i container=other /lib/systemd/systemd --unit checks.service'
	) </dev/null &>"$work/console" &
	tail -n +1 --follow --pid $! "$work/output"
	wait $! || true
	find "$cgroup" -depth -type d -delete
	has_passed
}

has_passed() {
	[ "$(tr -dc 0-9 <"$work/status")" = 0 ] && return
	echo "That system failed. Its console is in $work/console" >&2
	return 1
}

# boot_in_guest: starts that systemd on the kernel that its root holds, under QEMU, without a network.
boot_in_guest() {
	in_root "$work/root" mktirfs -o /initrd -m no -M no --include-modules=virtio_pci,virtio_blk \
		"$(ls "$work/root/lib/modules")"
	mke2fs -q -t ext4 -d "$work/root" "$work/disk" 2G >/dev/null
	timeout 3000 qemu-system-x86_64 -accel tcg -machine q35 -smp 2 -m 1024 \
		-nodefaults -display none -no-reboot \
		-serial "file:$work/console" -serial stdio -serial "file:$work/status" \
		-drive "file=$work/disk,format=raw,if=virtio,cache=unsafe" \
		-kernel "$work"/root/boot/vmlinuz-* -initrd "$work/root/initrd" \
		-append "root=/dev/vda rw console=ttyS0 quiet panic=-1 mitigations=off systemd.unit=checks.service" \
		</dev/null || true
	has_passed
}

images() {
	buildah --root "$work/images" --runroot "$work/images/run" --storage-driver vfs "$@"
}

# Leaves registry.invalid/ctprof in image.tar. A minimal root is its base, so no registry is needed.
build_image() {
	local base
	new_root "$work/root"
	base=$(images from scratch)
	images add --quiet "$base" "$work/root" / >/dev/null
	images config --env PATH=/usr/sbin:/usr/bin "$base"
	images commit --quiet --rm "$base" localhost/base >/dev/null
	images build --isolation chroot --pull-never --build-arg BASE=localhost/base \
		-f packaging/container/Dockerfile -t "docker-archive:$work/image.tar:registry.invalid/ctprof:latest" \
		. >"$work/image.log" 2>&1 || { tail -n 30 "$work/image.log" >&2 && return 1; }
}
