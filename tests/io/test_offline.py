"""No file makes a reader fetch from the network. The only address here is that of the test's own server."""

import contextlib
import multiprocessing
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import rasterio

from gpuseg.io import open_image, read
from tests.io.test_geo import BANDS, save


def serve(port, requests):
    class Counting(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.value += 1
            self.send_error(404)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Counting)
    port.put(server.server_port)
    server.serve_forever()


@pytest.fixture(scope="module")
def server():
    """Its address and its count of requests. It has a process of its own, as GDAL may wait with the GIL held."""
    context = multiprocessing.get_context("spawn")
    port, requests = context.Queue(), context.Value("i")
    process = context.Process(target=serve, args=(port, requests), daemon=True)
    process.start()
    yield f"http://127.0.0.1:{port.get(timeout=60)}", requests
    process.terminate()


def vrt(source, tag="SourceFilename", more=""):
    return (
        f'<VRTDataset rasterXSize="48" rasterYSize="40">{more}<VRTRasterBand dataType="Byte" band="1"><SimpleSource>'
        f'<{tag} relativeToVRT="1">{source}</{tag}></SimpleSource></VRTRasterBand></VRTDataset>'
    )


def web_service(url):
    return (
        f'<GDAL_WMS><Service name="TMS"><ServerUrl>{url}/${{z}}/${{x}}/${{y}}.png</ServerUrl></Service><DataWindow>'
        "<UpperLeftX>0</UpperLeftX><UpperLeftY>40</UpperLeftY><LowerRightX>48</LowerRightX><LowerRightY>0</LowerRightY>"
        "<TileLevel>0</TileLevel><SizeX>48</SizeX><SizeY>40</SizeY></DataWindow><BandsCount>1</BandsCount></GDAL_WMS>"
    )


def metadata(key, value, domain=""):
    return f'<Metadata domain="{domain}"><MDI key="{key}">{value}</MDI></Metadata>'


def remote_mask(url):
    return vrt(f"/vsicurl/{url}/m.tif", more=metadata("INTERNAL_MASK_FLAGS_1", 2))


# The files to write beside the GeoTIFF a.tif. The one to read is a.vrt if there is one.
TRAPS = {
    "vsicurl": lambda url: {"a.vrt": vrt(f"/vsicurl/{url}/a.tif")},
    "http": lambda url: {"a.vrt": vrt(f"{url}/a.tif")},
    "in a zip": lambda url: {"a.vrt": vrt(f"/vsizip//vsicurl/{url}/a.zip/a.tif")},
    "lower case": lambda url: {"a.vrt": vrt(f"{url}/a.tif", "sourcefilename")},
    "nested": lambda url: {"a.vrt": vrt("b.tif"), "b.tif": vrt(f"/vsicurl/{url}/a.tif")},
    "web service": lambda url: {"a.vrt": web_service(url)},
    "nested web service": lambda url: {"a.vrt": vrt("b.xml"), "b.xml": web_service(url)},
    "inline web service": lambda url: {"a.vrt": vrt(web_service(url).replace("<", "&lt;"))},
    "warped": lambda url: {
        "a.vrt": '<VRTDataset rasterXSize="4" rasterYSize="4" subClass="VRTWarpedDataset">'
        '<VRTRasterBand dataType="Byte" band="1" subClass="VRTWarpedRasterBand"/>'
        f"<GDALWarpOptions><SourceDataset>/vsicurl/{url}/a.tif</SourceDataset></GDALWarpOptions></VRTDataset>"
    },
    "raw bytes": lambda url: {
        "a.vrt": '<VRTDataset rasterXSize="4" rasterYSize="4">'
        '<VRTRasterBand dataType="Byte" subClass="VRTRawRasterBand">'
        f"<SourceFilename>/vsicurl/{url}/a.raw</SourceFilename></VRTRasterBand></VRTDataset>"
    },
    "mask": lambda url: {"a.tif.msk": remote_mask(url)},
    "mask in mixed case": lambda url: {"a.tif.Msk": remote_mask(url)},
    "a source's mask": lambda url: {
        "a.vrt": vrt("a.tif").replace("</SimpleSource>", "<SourceBand>mask,1</SourceBand></SimpleSource>"),
        "a.tif.msk": remote_mask(url),
    },
    "overviews": lambda url: {
        "a.tif.aux.xml": f"<PAMDataset>{metadata('OVERVIEW_FILE', f'/vsicurl/{url}/o.tif', 'OVERVIEWS')}</PAMDataset>"
    },
}


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize("trap", TRAPS)
def test_what_makes_gdal_fetch_is_refused(tmp_path, server, trap, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    url, requests = server
    save(tmp_path / "a.tif", BANDS[:1])
    for name, text in (files := TRAPS[trap](f"{url}/{tmp_path.name}")).items():
        (tmp_path / name).write_text(text)
    path, requests.value = tmp_path / ("a.vrt" if "a.vrt" in files else "a.tif"), 0
    with pytest.raises(ValueError, match=r"network|is not a JPEG"):
        read(path)
    assert requests.value == 0
    with contextlib.suppress(rasterio.RasterioIOError), rasterio.open(path) as dataset:
        dataset.overviews(1)
        dataset.read(masked=True)
    assert requests.value > 0, "GDAL alone does not fetch here either, so this case shows nothing"


def test_a_crs_is_not_looked_up(tmp_path, server):
    url, requests = server
    requests.value = 0
    save(tmp_path / "a.tif", BANDS[:1])
    (tmp_path / "a.tif.aux.xml").write_text(f"<PAMDataset><SRS>{url}/crs</SRS></PAMDataset>")
    (tmp_path / "a.vrt").write_text(vrt("a.tif", more=f"<SRS>{url}/crs</SRS>"))
    for name in "a.tif", "a.vrt":
        with pytest.raises(ValueError, match=r"(?i)network"):
            read(tmp_path / name)
    assert requests.value == 0


def test_an_address_is_no_path(server):
    url, requests = server
    requests.value = 0
    for name in f"{url}/a.tif", f"/vsicurl/{url}/a.tif", f"{url}/a.zarr":
        with pytest.raises(FileNotFoundError):
            read(name)
    assert requests.value == 0


def test_local_vrts_are_read_and_their_sources_listed(tmp_path):
    (tmp_path / "below").mkdir()
    source = save(tmp_path / "12:30 a.tif", BANDS[:1])
    (inner := tmp_path / "below/inner.vrt").write_text(
        vrt("../12:30 a.tif", more=metadata("licence", "http://x.invalid"))
    )
    (outer := tmp_path / "outer.vrt").write_text(vrt("below/inner.vrt"))
    assert np.array_equal(read(outer), BANDS[0])
    assert open_image(outer).files == tuple(map(str, (outer, inner, source)))
    source.unlink()
    with pytest.raises(ValueError, match=r"a\.tif, which is missing"):
        read(outer)
    outer.write_text(vrt("below/../outer.vrt"))
    with pytest.raises(ValueError, match=r"outer\.vrt: "):
        read(outer)
