#!/usr/bin/env bash
# Run a command beside a one-node Slurm on loopback, and then stop that Slurm.
#
#   scripts/slurm.sh python -m pytest tests/test_slurm.py
#
# Needs root, and Debian's slurmctld, slurmd, slurm-client and munge. Everything lives in a scratch
# folder, so a Slurm that the machine already has is left alone.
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

# munged wants every folder above its socket to be open to all, which TMPDIR need not be.
folder=$(mktemp -d /tmp/geopool-slurm.XXXXXX)
chmod 755 "$folder"
mkdir -m 755 "$folder/state" "$folder/spool" "$folder/run"
export SLURM_CONF=$folder/slurm.conf
daemons=()
ready=false

stop() {
    if $ready; then
        squeue -h -o %A | xargs -r scancel --quiet || true
        for _ in $(seq 60); do
            [ -z "$(squeue -h)" ] && break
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

read -r controller_port node_port < <(python3 -c '
import socket
sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(2)]
print(*(s.getsockname()[1] for s in sockets))')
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
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=2,batch_sched_delay=0
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=5
NodeName=$host NodeAddr=127.0.0.1 CPUs=8 RealMemory=64000
PartitionName=main Nodes=$host Default=YES State=UP PriorityTier=1
PartitionName=urgent Nodes=$host State=UP PriorityTier=2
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

"$@"
