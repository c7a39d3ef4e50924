#!/usr/bin/env bash
# Under systemd: the service, from installing the package to removing it.
# shellcheck source=tests/install/unit.sh
. "$(dirname "$0")/unit.sh"

is_off() {
	[ "$(property UnitFileState) $(property ActiveState)" = "disabled inactive" ]
}

# upgrade COMMAND...: it restarts the agent, and keeps the settings and the profiles.
upgrade() {
	local pid settings stored
	pid=$(property MainPID) settings=$(<$config) stored=$(windows)
	"$@" >/dev/null
	[ "$(property UnitFileState) $(property ActiveState)" = "enabled active" ]
	[ "$(property MainPID)" != "$pid" ]
	[ "$(<$config)" = "$settings" ]
	wait_until has_windows $((stored + 1))
}

has_inlined_calls() {
	folded /var/lib/ctprof --comm private | has 'inner;work_for'
}

pull() {
	curl --silent --show-error --fail --cacert /etc/ctprof/cert.pem \
		--header "Authorization: Bearer $(</etc/ctprof/token)" "https://localhost:7071$1"
}

uname -sr
systemctl --version | sed -n 1p
dpkg -i /checks/*.deb >/dev/null
dpkg -i /checks/*.deb >/dev/null
is_off
[ ! -e /var/lib/ctprof ]
ok "installing and upgrading start nothing"

[ -z "$(systemd-analyze verify --man=no ctprof-agent.service 2>&1)" ]
systemd-analyze security --threshold=50 ctprof-agent.service | tail -n 1
ok "systemd-analyze"

start_workloads
echo 'interval = 5s' >>$config
systemd-run --quiet --slice=work -p User=worker python3 -c $'def spin():\n while True: pass\nspin()'
systemctl enable --quiet --now ctprof-agent
await_windows 2
has_workloads /var/lib/ctprof
uses_bpf
wait_until has_inlined_calls
has '^Uid:\s+[1-9]' <"/proc/$(property MainPID)/status"
fails has ' 0A ' < <(cat /proc/net/tcp{,6})
ok "the agent is not root, opens no port, and names other users' stacks"

fails runuser -u worker -- ctprof report /var/lib/ctprof 2>/dev/null
usermod -aG ctprof worker
runuser -u worker -- ctprof report /var/lib/ctprof --view flame 2>/dev/null | has inner
SUDO_UID=65534 SUDO_GID=65534 ctprof report /var/lib/ctprof --view flame 2>/dev/null | has inner
ok "the group ctprof and sudo can read the profiles, and others cannot"

upgrade dpkg -i /checks/next/*.deb
ok "an upgrade of the .deb"

echo 'colour = red' >>$config
systemctl restart ctprof-agent
wait_until systemctl is-failed ctprof-agent
[ "$(property ExecMainStatus) $(property NRestarts)" = "2 0" ]
sed -i '/^colour/d' $config
ok "a mistake in the config file is not tried again"

# From here on, a system call that the filter lacks ends the agent.
set_in_unit SystemCallErrorNumber=kill Restart=no
(umask 077 && head -c 24 /dev/urandom | base64 | tr /+ _- >/etc/ctprof/token)
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost \
	-keyout /etc/ctprof/key.pem -out /etc/ctprof/cert.pem 2>/dev/null
sed -i -E 's/^#([a-z-]+ = )/\1/; s/^cgroup = .*/cgroup = work.slice/; s/^interval = 60s//' $config
systemctl restart ctprof-agent
wait_until pull /healthz
await_windows 2
pull '/debug/pprof/profile?seconds=10&hz=199' >pulled.pb.gz
has_workloads pulled.pb.gz
folded pulled.pb.gz --comm python3 | all_stacks ';spin' ';Py_BytesMain;.*;<module>[^;]*;spin'
pull '/history?from=1m' | folded - | has_chain
journalctl -u ctprof-agent | has 'localhost:4040.*[Cc]onnect'
systemctl stop ctprof-agent
[ "$(property Result)" = success ]
ok "every setting of the config file, without a forbidden system call"

install -d -o ctprof /srv/spool
printf '%s\n' 'listen = 443' 'spool = /srv/spool' >>$config
set_in_unit {CapabilityBoundingSet,AmbientCapabilities}=CAP_NET_BIND_SERVICE ReadWritePaths=/srv/spool
systemctl start ctprof-agent
wait_until curl --insecure --fail https://localhost/healthz
wait_until sh -c 'find /srv/spool -type f -size +0 | grep .'
ok "a low port and another folder, with the changes to the unit that the manual gives"

systemctl stop work.slice
stored=$(windows)
dpkg --remove ctprof >/dev/null
[ "$(property MainPID)" = 0 ]
[ -f $config ]
dpkg --purge ctprof 2>&1 | has 'are kept'
[ -z "$(find /etc /usr -name '*ctprof-agent*' -o -name agent.conf)" ]
has_windows $((stored + 1))
ok "removing writes the open window, and purging keeps the profiles"

# Debian's rpm knows nothing of the libraries that dpkg has installed.
userdel ctprof 2>/dev/null
rpm --install --nodeps /checks/*.rpm 2>/dev/null
is_off
echo 'interval = 5s' >>$config
systemctl enable --quiet --now ctprof-agent
await_windows 1
upgrade rpm --upgrade --nodeps /checks/next/*.rpm
rpm --erase ctprof 2>/dev/null
[ "$(property MainPID)" = 0 ]
[ -z "$(find /etc /usr -name '*ctprof-agent*')" ]
has_windows $((stored + 1))
ok "installing, upgrading and erasing the .rpm"
