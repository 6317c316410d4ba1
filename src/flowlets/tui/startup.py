from flowlets.workspace.drafts.draft import Ref


def start(ui, ref):  # type: ignore
    if ref := ref or next((Ref("pipeline", name) for name in ui.project.catalog.names("pipeline")), None):
        ui.open(ref)
