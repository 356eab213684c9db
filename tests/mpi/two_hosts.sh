#!/usr/bin/env bash
# two_hosts.sh COMMAND...: runs it on the host 10.0.0.1, whose one link goes to 10.0.0.2, and leaves that link's counters
# in link.json. The hosts are network namespaces of its own, which reach nothing else and end with it.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

case $1 in
--inside)
    shift
    mount -t tmpfs tmpfs /run
    ip netns add second
    ip link add wire type veth peer name wire netns second
    ip address add 10.0.0.1/24 dev wire
    ip -netns second address add 10.0.0.2/24 dev wire
    for link in lo wire; do
        ip link set $link up
        ip -netns second link set $link up
    done
    # `mpirun` calls this script where it would call ssh.
    OMPI_MCA_plm_rsh_agent=$(realpath "$0") "$@"
    ip -json -statistics link show wire >link.json
    ;;
10.0.0.2)
    shift
    exec ip netns exec second unshare --uts sh -c "hostname second; $*"
    ;;
*)
    exec unshare --map-root-user --net --mount "$0" --inside "$@"
    ;;
esac
