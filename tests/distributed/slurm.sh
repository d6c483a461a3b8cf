#!/usr/bin/env bash
# Runs scripts/slurm.sbatch under a real SLURM: a private controller and two node daemons on
# loopback, with CPU ranks. It needs root, and takes about two minutes.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"

apt_install iproute2 procps slurm-client slurmctld slurmd
# Without munge the daemons trust every client, so they get a network that is only loopback.
[[ ${1-} == --isolated ]] || exec unshare --net "$PWD/tests/distributed/slurm.sh" --isolated
ip link set lo up
ip address add 127.0.0.2/8 dev lo # With only 127.0.0.1, getaddrinfo finds no IPv4 to listen on.
work=$(mktemp -d)
export SLURM_CONF=$work/slurm.conf OMP_NUM_THREADS=1 XDG_CACHE_HOME=$work/cache
trap 'scontrol shutdown; wait; rm -rf "$work"' EXIT
trap 'say "failed: $BASH_COMMAND"; tail -n 20 "$work"/*.log' ERR

cat >"$SLURM_CONF" <<CONF
ClusterName=endprompt
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=16817
AuthType=auth/none
CredType=cred/none
SlurmUser=root
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool-%n
SlurmctldPidFile=$work/controller.pid
SlurmdPidFile=$work/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
NodeName=n1 NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 Port=16818 CPUs=2
NodeName=n2 NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 Port=16819 CPUs=2
PartitionName=all Nodes=n1,n2 Default=YES State=UP
CONF
mkdir "$work/state"
slurmctld -D 2>"$work/controller.log" &
for node in n1 n2; do slurmd -D -N $node 2>"$work/$node.log" & done

# await SECONDS COMMAND...
await() {
  local end=$((SECONDS + $1))
  until "${@:2}" 2>/dev/null; do
    ((SECONDS < end)) || { say "gave up on: ${*:2}" && tail -n 20 "$work"/*.log && exit 1; }
    sleep 0.5
  done
}
idle() { [[ $(sinfo --noheader --format %D/%t) == 2/idle ]]; }
has() { scontrol show job "$1" | grep -w "$2" >/dev/null; }
await 60 idle

python scripts/random_model.py "$work/model" --text LICENSE
settings=(--config llama3_64k.json --model "$work/model" --data LICENSE --set data.sequence_length=64
  --set train.batch_size=2 --set checkpoint.every_steps=0)
# The script asks for GPUs, which these nodes lack.
grep -v -e --gpus-per-node scripts/slurm.sbatch >"$work/job.sbatch"
export MASTER_ADDR=127.0.0.1 # The nodes' names are SLURM's alone.
# submit NAME STEPS
submit() {
  sbatch --parsable --ntasks-per-node=1 --cpus-per-task=2 --output="$work/$1.log" \
    "$work/job.sbatch" "${settings[@]}" --out "$work/$1" --set train.steps="$2"
}
weights() { cat "$work/$1/checkpoints/$(printf step-%08d "$steps")"/weights-* | sha256sum; }

say "a job that is cancelled saves, and is not requeued"
job=$(submit cancelled 1e6)
await 60 test -s "$work/cancelled/metrics.jsonl"
pgrep -f "^srun --cpus-per-task=2 .*$work/cancelled" >/dev/null
scancel "$job"
await 60 has "$job" JobState=CANCELLED
grep "stopped by a signal" "$work/cancelled.log"
has "$job" Restarts=0

say "a job that nears its time limit saves and requeues itself"
steps=60
job=$(submit requeued $steps)
await 60 test -s "$work/requeued/metrics.jsonl"
# The warning is due 10 minutes before the limit, and the controller looks every 30 seconds. The
# ranks are held, so that they do not finish first; SLURM sends SIGCONT with its warning.
pkill -STOP -f "^build/bin/endprompt train.*$work/requeued"
scontrol update JobId="$job" TimeLimit=5
await 90 has "$job" Restarts=1
await 60 has "$job" JobState=PENDING
# SLURM would wait two minutes, and refuses a start in the second of the stop.
scontrol update JobId="$job" TimeLimit=60 StartTime=now+5
await 90 has "$job" JobState=COMPLETED
grep "resuming after step" "$work/requeued.log"

say "it ends with the weights of a job that was left alone"
job=$(submit calm $steps)
await 90 has "$job" JobState=COMPLETED
[[ $(weights requeued) == "$(weights calm)" ]]

say "a shell from srun --pty trains alone, and a step that it starts has its own ranks"
train="build/bin/endprompt train ${settings[*]} --set train.steps=2 --set train.timeout_seconds=30"
# Only the first task has the terminal. The others' shells read nothing, and end.
script -qec "srun --nodes=2 --ntasks=2 --pty bash -c '[[ -t 0 ]] || exit 0
  $train --out $work/shell && srun --overlap $train --out $work/nested'" /dev/null
grep -q '"ranks": 1' "$work/shell/run.json"
grep -q '"ranks": 2' "$work/nested/run.json"
say "all passed"
