import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from langchain_core.runnables import RunnableLambda

import tracefence


@tracefence.trace(kind="tool")
def bill(who):
    return who


def test_a_pool_does_not_stay_in_the_request_that_forked_it(recording):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        for user in ("alice", "bob"):
            with tracefence.context(user_id=user), tracefence.span("request"):
                pool.submit(bill, user).result()

    log = tracefence.open_log()
    assert (list(log.calls(user="alice")), len(list(log.traces()))) == ([], 4)


def test_a_pool_does_not_stay_in_the_langchain_run_that_forked_it(recording):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        for user in ("alice", "bob"):
            RunnableLambda(lambda who: pool.submit(bill, who).result()).invoke(user)

    assert [len(trace.spans) for trace in tracefence.open_log().traces()] == [1] * 4


def test_a_process_of_its_own_stays_in_the_block_that_forked_it(recording):
    with tracefence.context(user_id="alice"):
        process = multiprocessing.get_context("fork").Process(target=bill, args=["alice"])
        process.start()
        process.join()

    assert len(list(tracefence.open_log().calls(user="alice"))) == 1
