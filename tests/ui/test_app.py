async def test_the_last_session_is_there_after_a_restart(qt_loop, desk):
    await desk.shop('put {"path": "a", "value": 1}')
    await desk.run("file.rename")
    await desk.fill({"Rename session": "Tea"})
    window = await desk.reopen()
    assert "re: stored" in desk.chat()
    assert window.windowTitle() == "Tea · Workbench"
