#!/bin/sh
# Creates TEMPORAL_NAMESPACE with Sayso's search attributes. Safe to run again.
set -eu

# A new server, and then a new namespace, takes some seconds to be seen everywhere.
patiently() {
  tries=60
  until "$@"; do
    tries=$((tries - 1))
    [ "$tries" -gt 0 ] || return 1
    sleep 2
  done
}

operator() {
  temporal operator "$@" --address "$TEMPORAL_ADDRESS" --namespace "$TEMPORAL_NAMESPACE"
}

namespace() {
  operator namespace describe >/dev/null 2>&1 || operator namespace create --retention 90d
}

attribute() {
  patiently operator search-attribute create --name "$1" --type "$2"
}

patiently namespace
attribute SaysoAgent Keyword
attribute SaysoStatus Keyword
attribute SaysoPendingTool KeywordList
attribute SaysoApprovers KeywordList
attribute SaysoDeadline Datetime
