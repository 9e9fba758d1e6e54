"""Finding a session that is known only by its process, its directory or its future id.

`SessionLocator` looks again at each cue until it has the session. For `pid:N`, `ProcessSearch`
first asks the providers which process holds which session. Where none says, `AuthorSearch` matches
the sessions that began lately (`recent`) to the agents that ran in that directory (`runs`), by the
rules in `authors`. A worker's neighbours are the other runs there. If the evidence fits one of them
as well, the answer is `ambiguous` and never a guess.
"""
