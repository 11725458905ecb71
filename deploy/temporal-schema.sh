#!/bin/sh
# Creates or upgrades Temporal's two databases. The password is in SQL_PASSWORD.
set -eu

sql() {
  temporal-sql-tool --plugin postgres12 --ep postgres -p 5432 -u postgres --db "$database" "$@"
}

for schema in temporal visibility; do
  database=temporal
  [ "$schema" = temporal ] || database=temporal_visibility
  versions=/etc/temporal/schema/postgresql/v12/$schema/versioned
  # Updating comes first, so that a database which is in use is never set up again.
  if ! sql update-schema -d "$versions"; then
    sql create
    sql setup-schema -v 0.0
    sql update-schema -d "$versions"
  fi
done
