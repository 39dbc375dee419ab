"""The worker processes of live sessions: one for each session, forked on the API's host."""
