"""Building blocks: styled lines, panes, lists, forms and dialogs. They know nothing of pipelines."""
