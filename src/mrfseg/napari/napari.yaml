name: mrfseg
display_name: mrfseg
categories: [Segmentation]
contributions:
  commands:
    - id: mrfseg.panel
      title: Segment with Markov random fields
      python_name: mrfseg.napari.panel:Panel
  widgets:
    - command: mrfseg.panel
      display_name: Segment
