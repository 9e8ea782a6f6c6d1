#!/usr/bin/env bash
# Run a command beside a one-node Slurm on loopback, and then stop that Slurm.
#
#   scripts/slurm.sh python -m pytest tests/test_slurm.py
#
# Needs root, and Debian's slurmctld, slurmd, slurm-client and munge. Everything lives in a scratch
# folder, so a Slurm that the machine already has is left alone. The command runs as the user
# nobody, since Slurm shows root what it hides from others. It can write to its HOME and TMPDIR.
set -euo pipefail

if [ $# -eq 0 ]; then
    echo "usage: $0 COMMAND [ARGUMENT ...]" >&2
    exit 2
fi
if [ "$(id -u)" -ne 0 ]; then
    echo "$0: Slurm's daemons need root" >&2
    exit 2
fi
PATH=$PATH:/usr/sbin
for program in mungekey munged slurmctld slurmd sbatch python3; do
    if ! command -v "$program" >/dev/null; then
        echo "$0: no $program: apt-get install slurmctld slurmd slurm-client munge python3" >&2
        exit 2
    fi
done

if [ "${GEOPOOL_PRIVATE_MOUNTS-}" != $$ ]; then
    GEOPOOL_PRIVATE_MOUNTS=$$ exec unshare --mount --propagation private bash "$0" "$@"
fi
umask 022
as_user=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)

# Let the user reach some paths, though they lie under a closed folder such as /root. For this
# script's processes alone, an open folder that holds only those paths covers the closed one.
reveal() {
    local path above closed handle
    local -A handles
    for path; do
        exec {handle}<"$path"
        handles[$path]=$handle
    done
    for path; do
        above=$path closed=
        while above=$(dirname "$above") && [ "$above" != / ]; do
            if [ -d "$above" ] && ! "${as_user[@]}" test -x "$above"; then closed=$above; fi
        done
        if [ -n "$closed" ]; then mount -t tmpfs -o mode=755 tmpfs "$closed"; fi
        handle=${handles[$path]}
        if [ ! -e "$path" ]; then
            mkdir -p "$(dirname "$path")"
            if [ -d "/proc/self/fd/$handle" ]; then mkdir "$path"; else touch "$path"; fi
            mount --no-canonicalize --bind "/proc/self/fd/$handle" "$path"
        fi
    done
}

read -r controller_port node_port < <(python3 -c '
import socket
sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(2)]
print(*(s.getsockname()[1] for s in sockets))')

python=$(dirname "$(command -v "$1")")/python
[ -x "$python" ] || python=python3
mapfile -t prefixes < <("$python" -c 'import sys; print(sys.prefix, sys.base_prefix, sep="\n")')
project=$(realpath "$(dirname "$0")/..")
reveal "$project"/* "${prefixes[@]}"
cd "$PWD" 2>/dev/null || cd "$project"

# munged wants every folder above its socket to be open to all, which TMPDIR need not be.
folder=$(mktemp -d /tmp/geopool-slurm.XXXXXX)
chmod 755 "$folder"
mkdir -m 755 "$folder/state" "$folder/spool" "$folder/run"
install -d -o nobody "$folder/home"
unset "${!SLURM_@}" "${!SBATCH_@}" "${!SQUEUE_@}" "${!SCANCEL_@}" "${!XDG_@}"
export SLURM_CONF=$folder/slurm.conf
daemons=()
ready=false

stop() {
    if $ready; then
        squeue -ah -o %A | xargs -r scancel --quiet || true
        for _ in $(seq 60); do
            [ -z "$(squeue -ah)" ] && break
            sleep 0.5
        done
    fi
    for ((n = ${#daemons[@]} - 1; n >= 0; n--)); do
        kill "${daemons[n]}" 2>/dev/null || true
        wait "${daemons[n]}" || true
    done
    rm -rf "$folder"
}
trap stop EXIT
trap 'exit 130' INT
trap 'exit 143' TERM

host=$(hostname -s)

cat >"$SLURM_CONF" <<EOF
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=$controller_port
SlurmdPort=$node_port
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$folder/run/munge.sock,cred_expire=10
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/run/controller.pid
SlurmdPidFile=$folder/run/node.pid
SlurmctldLogFile=$folder/controller.log
SlurmdLogFile=$folder/node.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
TaskPluginParam=Threads
JobSubmitPlugins=lua
GresTypes=gpu
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=2,batch_sched_delay=0
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=5
NodeName=$host NodeAddr=127.0.0.1 CPUs=8 RealMemory=64000 Gres=gpu:1
PartitionName=main Nodes=$host Default=YES State=UP PriorityTier=1
PartitionName=urgent Nodes=$host State=UP PriorityTier=2
PartitionName=hidden Nodes=$host State=UP PriorityTier=1 Hidden=YES
PartitionName=gpu Nodes=$host State=UP PriorityTier=1
EOF
echo "Name=gpu File=/dev/zero" >"$folder/gres.conf" # Slurm takes any device file for a card.
cat >"$folder/job_submit.lua" <<EOF
function slurm_job_submit(job)
    if job.partition == "gpu" and not string.find(job.tres_per_node or "", "gpu") then
        slurm.log_user("this partition admits only jobs with a GPU")
        return slurm.ERROR
    end
    return slurm.SUCCESS
end
function slurm_job_modify() return slurm.SUCCESS end
EOF

mungekey -c -k "$folder/munge.key"
munged --foreground --key-file="$folder/munge.key" --socket="$folder/run/munge.sock" \
    --pid-file="$folder/run/munge.pid" --seed-file="$folder/munge.seed" 2>"$folder/munge.log" &
daemons+=($!)
for _ in $(seq 50); do
    [ -S "$folder/run/munge.sock" ] && break
    sleep 0.1
done
slurmctld -D >>"$folder/daemons.log" 2>&1 &
daemons+=($!)
slurmd -D >>"$folder/daemons.log" 2>&1 &
daemons+=($!)

deadline=$((SECONDS + 60))
until [ "$(sinfo -h -p main -o %t 2>/dev/null)" = idle ]; do
    if [ $SECONDS -ge $deadline ]; then
        echo "$0: Slurm did not start" >&2
        tail -n 20 "$folder"/*.log >&2
        exit 1
    fi
    sleep 0.5
done
ready=true

export HOME=$folder/home TMPDIR=$folder/home USER=nobody LOGNAME=nobody
export PYTEST_ADDOPTS="${PYTEST_ADDOPTS-} -o cache_dir=$HOME/pytest"
export HYPOTHESIS_STORAGE_DIRECTORY=$HOME/hypothesis
"${as_user[@]}" "$@"
