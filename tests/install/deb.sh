#!/usr/bin/env bash
# In a minimal root: the .deb brings all that it needs.
# shellcheck source=tests/install/checks.sh
. "$(dirname "$0")/checks.sh"
cd /root

apt-get update -qq
apt-get install -y --no-install-recommends /checks/*.deb >apt.log 2>&1 || { cat apt.log && false; }
ctprof record -- /checks/chain 1
folded ctprof.pb.gz | has_chain
ok "it records with its dependencies alone"

fails ctprof agent --listen 0 --no-auth 2>said
has 'install.* libmicrohttpd12' <said
ok "a recommended library that is missing is named"

apt-get purge -y ctprof >apt.log 2>&1
apt-get install -y /checks/*.deb >apt.log 2>&1 || { cat apt.log && false; }
ctprof agent --config /etc/ctprof/agent.conf --listen 0 --no-auth 2>said &
wait_until grep Listening said
/checks/chain 999 >/dev/null &
ctprof capture --hosts "$(grep -o 'http://.*' said)" --logdir logs -d 3s 2>/dev/null
folded logs/plugins/profile/*/merged.pb.gz | has_chain
kill %1 %2
wait %1
ctprof symbolize ctprof.pb.gz -o again.pb.gz --debuginfod=file:///nowhere 2>said
fails has 'cannot load' <said
ok "with its recommendations it serves, asks, and loads libdebuginfod"

apt-get purge -y ctprof | has 'profiles in /var/lib/ctprof are kept'
has_windows 1
[ -z "$(find /etc /usr -name '*ctprof*')" ]
ok "a purge leaves the profiles, and nothing else"
