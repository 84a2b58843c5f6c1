# Learn each turbine's power curve, and cluster each day's readings, with no Python.
#
#   pip install 'beam-robust[yaml]'
#   python -m apache_beam.yaml.main --yaml_pipeline_file=pipelines/sensors.yaml --runner=FnApiRunner \
#       --jinja_variables='{"input": "readings.parquet", "output": "out"}'
#
# The input has the fields turbine, time (Unix seconds), wind, temp and power.

pipeline:
  transforms:
    - name: Read
      type: ReadFromParquet
      config: {path: {{ input | tojson }}}

    - name: Split
      type: Partition
      input: Read
      config:
        language: python
        by: "'undated' if time is None else 'dated'"
        outputs: [dated, undated]

    - name: Readings
      type: AssignTimestamps
      input: Split.dated
      config:
        language: python
        timestamp: time

    - name: Fleet
      type: LearnPerKey
      input: Readings
      config:
        key: turbine
        target: power
        features: [wind, temp]
        model:
          type: RobustLinearRegression
          config: {curves: [wind], half_life: 1000}
        with_interval: true

    - name: Notices
      type: ToNotices
      input: [Fleet.incidents, Fleet.open_alerts]
      config: {target: power}

    - name: Daily
      type: WindowInto
      input: Readings
      windowing: {type: fixed, size: 24h}  # Beam 2.78 reads 1d as twelve hours.

    - name: Days
      type: ClusterWithOutliers
      input: Daily
      config:
        n_clusters: 3
        features: [wind, power]
        scale: true

    {% for source, name in [
      ("Split.undated", "undated"),
      ("Fleet.predictions", "predictions"), ("Fleet.outliers", "outliers"),
      ("Fleet.invalid", "invalid"), ("Fleet.incidents", "incidents"), ("Fleet.models", "models"),
      ("Notices.notices", "notices"),
      ("Days.centers", "centers"), ("Days.outliers", "far_rows"), ("Days.invalid", "unclustered"),
    ] %}
    - name: Write {{ name }}
      type: WriteToParquet
      input: {{ source }}
      config:
        path: {{ (output ~ "/" ~ name ~ "/part") | tojson }}
        file_name_suffix: .parquet
    {% endfor %}

providers:
  - type: python
    config: {}
    transforms:
      LearnPerKey: beam_robust.integrations.yaml.learn_per_key
      ClusterWithOutliers: beam_robust.integrations.yaml.cluster_with_outliers
      ToNotices: beam_robust.integrations.yaml.to_notices
