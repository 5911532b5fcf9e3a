"""The route for host managers."""

from django.http import HttpRequest, HttpResponse
from ninja import Router

from falsework_control.frame.schemas import Name
from falsework_control.views import sync
from falsework_control.views.documents import Report

router = Router()


@router.post("/file-hosts/{name}/sync")
def sync_file_host(request: HttpRequest, name: Name, body: Report) -> HttpResponse:
    return HttpResponse(sync.sync(name, body).model_dump_json(), content_type="application/json")
