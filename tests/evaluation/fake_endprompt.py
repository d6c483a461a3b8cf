"""Stands in for `endprompt generate` on a model whose ids are bytes. It answers with its prompt.

Each request goes to $FAKE_LOG. After $FAKE_ANSWERS answers it does what $FAKE_THEN says: "hang",
or exit with that status.
"""

import json
import os
import signal
import sys
from itertools import islice

BATCH = 2

answered = 0
while batch := [json.loads(line) for line in islice(sys.stdin, BATCH)]:
    for request in batch:
        if str(answered) == os.environ.get("FAKE_ANSWERS"):
            if os.environ["FAKE_THEN"] == "hang":
                signal.pause()
            sys.exit(int(os.environ["FAKE_THEN"]))
        text = bytes(i for i in request["input_ids"] if i < 256).decode(errors="replace")
        seen = {"text": text, "argv": sys.argv[1:], "gpu": os.environ.get("CUDA_VISIBLE_DEVICES")}
        with open(os.environ["FAKE_LOG"], "a") as log:
            log.write(json.dumps(request | seen) + "\n")
        print(json.dumps({"text": text, "token_ids": [], "finish_reason": "length"}), flush=True)
        answered += 1
