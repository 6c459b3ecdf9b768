"""python -m benchmarks.speed.web_peer ROWS PORT: scikit-learn's word pipeline behind FastAPI.

It has the server's settings that streamlabel has, and the quickest form of route. It checks no
token, and returns one label.
"""

import sys
from pathlib import Path

import orjson
import uvicorn
from fastapi import FastAPI, Request, Response

from benchmarks.peers.models import scikit_words
from benchmarks.sets import TITANIUM

rows = list(map(orjson.loads, Path(sys.argv[1]).read_bytes().splitlines()))
model = scikit_words(list(map(TITANIUM.text, rows)), [row[TITANIUM.label] for row in rows])


async def classify(request: Request):
    ticket = orjson.loads(await request.body())
    ((label, confidence),) = model.predict([TITANIUM.text(ticket)])
    answer = {"id": ticket["id"], "label": label, "confidence": confidence}
    return Response(orjson.dumps(answer), media_type="application/json")


app = FastAPI()
app.add_route("/v1/classify", classify, ["POST"])
uvicorn.run(
    app,
    port=int(sys.argv[2]),
    log_level="error",
    access_log=False,
    proxy_headers=False,
    server_header=False,
)
