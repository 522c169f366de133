#!/bin/sh
# Topic spaces and rights for an Event Grid namespace that has MQTT enabled. Not run against Azure.
# Register each client with the attribute role, set to device or backend.
set -eu
group=${1:?Usage: azure.sh RESOURCE_GROUP NAMESPACE} namespace=${2:?Usage: azure.sh RESOURCE_GROUP NAMESPACE}

create() {
    kind=$1
    shift
    az eventgrid namespace "$kind" create -g "$group" --namespace-name "$namespace" "$@"
}
allow() {
    role=$1 permission=$2 name=lowtide-$1-$2
    shift 2
    create topic-space -n "$name" --topic-templates "$@"
    create permission-binding -n "$name" --topic-space-name "$name" \
        --client-group-name "lowtide-$role" --permission "$permission"
}

for role in device backend; do
    create client-group -n "lowtide-$role" --group-query "attributes.role = '$role'"
done
own="lowtide/v1/\${client.authenticationName}"
allow device publisher "$own/risk" "$own/alert" "$own/questionnaire" "$own/status" "$own/reply"
allow device subscriber "$own/command"
allow backend publisher 'lowtide/v1/+/command'
allow backend subscriber 'lowtide/v1/#'
