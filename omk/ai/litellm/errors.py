"""Digs what a provider said out of litellm's exceptions, whose classes are only guesses."""

import ast
import contextlib
import re
from collections.abc import Iterator

from omk.ai.failures import MAX_BODY, ProviderRefusal
from omk.ai.request import ProviderError
from omk.ai.transport import routing

_CLOUD_LOGIN = r"CredentialsError|CredentialRetrieval|ProfileNotFound|RefreshError|SSO|TokenRetriev"


@contextlib.contextmanager
def translated(where: str, *, started: bool) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        chain = _chain(error)
        if ours := next((link for link in chain if isinstance(link, ProviderError)), None):
            raise ours from None
        names = " ".join(kind.__name__ for link in chain for kind in type(link).__mro__)
        if not started and re.search(r"ConnectError|ConnectTimeout|ProxyError|Connector", names):
            raise routing.unreachable(where, chain[-1]) from None
        if re.search("Stream ended before|before any terminal event", str(error)):
            raise ProviderError(
                "network", f"The stream from {where} ended without finishing the reply. Try again."
            ) from None
        if re.search(r"ReadError|RemoteProtocolError|PayloadError|Disconnected", names):
            raise ProviderError(
                "network", f"The connection to {where} broke: {chain[-1]}. Try again."
            ) from None
        if re.search(_CLOUD_LOGIN, names):
            raise ProviderError(
                "auth", f"Cannot sign in to {where}: {chain[-1]}. Renew the cloud's own login."
            ) from None
        raise _refusal(error, chain) from None


def _refusal(error: Exception, chain: list[BaseException]) -> ProviderRefusal:
    import httpx

    answered = (link.response for link in chain if isinstance(link, httpx.HTTPStatusError))
    if response := next(answered, None):
        with contextlib.suppress(httpx.StreamError):
            if response.text:
                return ProviderRefusal(response.text, response.status_code, response.headers)
    statuses = [x for link in chain if isinstance(x := getattr(link, "status_code", 0), int)]
    status = next((x for x in reversed(statuses) if x >= 400), None)
    headers = next(filter(None, map(_headers, chain)), {})
    return ProviderRefusal(
        _text(getattr(error, "original_exception", None) or error), status, headers
    )


def _text(error: BaseException) -> str:
    text = str(getattr(error, "message", None) or error).partition("\nTraceback")[0][:MAX_BODY]
    text = re.sub(r"^(litellm\.\w+: |\w+(Error|Exception) ?[-:] )+", "", text)
    if quoted := re.match(r"""b(['"])(?:\\.|(?!\1)[^\\])*+\1""", text):
        with contextlib.suppress(SyntaxError, ValueError):
            return str(ast.literal_eval(quoted[0]).decode(errors="replace"))
    return text


def _chain(error: BaseException) -> list[BaseException]:
    chain = [error]
    while True:
        last = chain[-1]
        inner = getattr(last, "original_exception", None) or last.__cause__ or last.__context__
        if not isinstance(inner, BaseException) or any(inner is link for link in chain):
            return chain
        chain.append(inner)


def _headers(error: BaseException) -> dict[str, str]:
    response = getattr(error, "response", None)
    found = getattr(error, "litellm_response_headers", None) or getattr(response, "headers", None)
    return dict(found or {})
