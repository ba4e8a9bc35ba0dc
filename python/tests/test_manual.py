import json
import re
from http.client import HTTPConnection
from pathlib import Path
from threading import Thread

import pytest

import gpumf


def examples(page):
    return re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_examples_in_the_manual_run(page, ratings, visits, tmp_path, monkeypatch):
    blocks = examples(page)
    assert blocks
    monkeypatch.chdir(tmp_path)
    ratings.to_csv("ratings.csv", index=False)
    visits[0].assign(clicked=visits[1]).to_csv("visits.csv", index=False)
    exec("\n".join(blocks), {})


@pytest.mark.filterwarnings("ignore::gpumf.UnknownIdWarning")
def test_the_web_handler_of_the_guide_answers(ratings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = gpumf.MatrixFactorization(verbose=False).fit(ratings)
    model.save("shop.gpumf")
    [example], names = examples("docs/guide.md"), {}
    exec(example.removesuffix('ThreadingHTTPServer(("127.0.0.1", 8000), Lists).serve_forever()\n'), names)
    with names["ThreadingHTTPServer"](("127.0.0.1", 0), names["Lists"]) as server:
        Thread(target=server.serve_forever, daemon=True).start()

        def answer(path):
            connection = HTTPConnection(*server.server_address)
            connection.request("GET", path)
            return [item for item, _ in json.load(connection.getresponse())]

        assert answer("/?user=42") == [item for item, _ in model.recommend(42)]
        assert answer("/?item=7&item=9") == [item for item, _ in model.recommend_for([7, 9])]
        assert len(answer("/?user=nobody")) == len(answer("/")) == 10
        ratings.to_csv("sales.csv", index=False)
        assert answer("/?item=sales.csv") == answer("/")
        server.shutdown()
