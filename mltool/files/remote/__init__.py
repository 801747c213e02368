"""Models behind a URL. This package is imported only when one is named, and needs the `remote` extra.

`opening.locate` turns a URL into a `RemoteFolder`: a `WebFolder`, a `HubFolder` or a `BucketFolder`. Each of them only
knows how to fetch a byte range and list names. A folder gives `RemoteFile`s, which read through its `PageCache`, and
its `ReadAhead` fills that cache before the bytes are needed.
"""
