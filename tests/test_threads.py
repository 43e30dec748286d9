from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import OpenBLASController, threadpool_info, threadpool_limits

from icsl_stream.threads import one_thread


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def test_blas_is_held_to_one_thread_whichever_thread_asks_and_then_let_go():
    limited = one_thread(blas_threads)
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other:
        OpenBLASController.clear_controlling_thread()  # which that call has claimed
        assert limited() == other.submit(limited).result() == limited() == {1}
        assert blas_threads() == {2}
    OpenBLASController.clear_controlling_thread()
