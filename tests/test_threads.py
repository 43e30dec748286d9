from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_info

from icsl_stream.threads import one_thread


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def test_blas_is_held_to_one_thread_whichever_thread_asks_and_then_let_go():
    before, limited = blas_threads(), one_thread(blas_threads)
    with ThreadPoolExecutor(1) as other:
        assert limited() == other.submit(limited).result() == limited() == {1}
    assert blas_threads() == before
