#!/bin/sh
# Add a crop, search for it, download it and erase it, with curl.
#   URL=http://127.0.0.1:8000 READ=token WRITE=token sh client.sh CROP
set -eu
image=$(base64 < "$1" | tr -d '\n')

post_json() { # arguments: token, operation; stdin: request body
  curl --silent --show-error --fail-with-body --retry 5 --data-binary @- \
    --header "Authorization: Bearer $1" --header "Content-Type: application/json" "$URL/$2"
}

response=$(post_json "$WRITE" add <<END
{"images": ["$image"], "camera": "door", "track": 1, "time": "$(date -u +%Y-%m-%dT%H:%M:%SZ)"}
END
)
id=$(echo "$response" | tr -dc 0-9)

post_json "$READ" search <<END
{"images": ["$image"], "camera": "door", "top": 3}
END
echo

curl --silent --show-error --fail --header "Authorization: Bearer $READ" --output crop.jpg "$URL/crops/$id"

echo "{\"ids\": [$id]}" | post_json "$WRITE" forget
echo
