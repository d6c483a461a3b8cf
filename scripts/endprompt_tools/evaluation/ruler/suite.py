"""The 13 tasks, with the parameters of NVIDIA's synthetic.yaml."""

from endprompt_tools.evaluation.ruler.aggregation import CommonWords, FrequentWords
from endprompt_tools.evaluation.ruler.needles import Needles
from endprompt_tools.evaluation.ruler.questions import Questions
from endprompt_tools.evaluation.ruler.task import Task
from endprompt_tools.evaluation.ruler.tracing import VariableTracking

TASKS: dict[str, Task] = {
    "niah_single_1": Needles("filler"),
    "niah_single_2": Needles("essay"),
    "niah_single_3": Needles("essay", value_kind="uuids"),
    "niah_multikey_1": Needles("essay", keys=4),
    "niah_multikey_2": Needles("decoys"),
    "niah_multikey_3": Needles("decoys", key_kind="uuids", value_kind="uuids"),
    "niah_multivalue": Needles("essay", values_per_key=4),
    "niah_multiquery": Needles("essay", keys=4, queries=4),
    "vt": VariableTracking(),
    "cwe": CommonWords(),
    "fwe": FrequentWords(),
    "qa_1": Questions(lambda materials: materials.squad),
    "qa_2": Questions(lambda materials: materials.hotpotqa),
}
PAPER_LENGTHS = [4096, 8192, 16384, 32768, 65536]
PAPER_SAMPLES = 500
