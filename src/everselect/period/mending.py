Mender = accept_change = None
