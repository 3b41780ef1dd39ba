"""omk as an agent for Harbor, which runs Terminal-Bench: `harbor run -a omk.harbor.agent:Omk`.

Only `agent` imports Harbor, and nothing in omk imports this package.
"""
